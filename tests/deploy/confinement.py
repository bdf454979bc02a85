"""Running the package as the image does: installed read-only, by a user who can write to no folder of its own."""

import os
import shutil
import subprocess
from pathlib import Path

import streamproc

USER = 10001


class Confinement:
    """A read-only copy of the package, with no compiled kernels, and a home and working directory to match."""

    def __init__(self, root):
        self.site, self.home, self.work, self.scratch = (root / name for name in ("site", "home", "work", "scratch"))
        self._root, self.package = root, self.site / "streamproc"
        shutil.copytree(Path(streamproc.__file__).parent, self.package, ignore=shutil.ignore_patterns("*.nb[ic]"))
        for folder in self.home, self.work, self.scratch:
            folder.mkdir()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_"))}
        own = {"PYTHONPATH": self.site, "HOME": self.home, "TMPDIR": self.scratch}
        self.variables = inherited | {name: str(folder) for name, folder in own.items()}

    def lock(self, *writable):
        """Make all read-only but these folders."""
        subprocess.run(["chmod", "-R", "a-w", self._root], check=True)
        for folder in writable:
            folder.chmod(0o777)

    def unlock(self):
        subprocess.run(["chmod", "-R", "u+w", self._root], check=True)

    @staticmethod
    def command(words):
        """Permissions bind anyone but root, who becomes the image's user."""
        if os.geteuid():
            return words
        # That user may still read everything, as Python itself may lie in root's home.
        reading = [f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")]
        return ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups", *reading, *words]
