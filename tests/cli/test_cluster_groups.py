"""`cluster --group-by`."""

from pathlib import Path

from tests.cli.test_cluster import TWO, blobs, groups, write

# Beside the first tenant's blobs, the second's are one dot, and its offset would make x seem to be all that varies.
TINY = blobs((0, 0), (20, 20), (0, 20)) / 1000 + (5000, 0)
ROWS = [(7, row, *point) for row, point in enumerate(TWO)] + [("=b", row, *point) for row, point in enumerate(TINY)]


def test_each_group_is_clustered_at_its_own_scale_and_one_is_listed_and_drawn(shell):
    write("tenant,id,x,y", [*ROWS, ("", 1, 0, 0), ("x" * 257, 1, 0, 0)])
    result = shell("streamproc cluster in.csv --group-by tenant --id tenant,id --group 7 --plot out.svg")
    assert len(set(groups(result)) - {"-1"}) == 5
    assert [row["group"] for row in result.rows[399:401]] == ["7", "'=b"]
    assert [row["cluster"] for row in result.rows[-2:]] == ["", ""]
    for said in "Features: x, y", "1 with no group in tenant, first at line 1,002", "1 with a group of over 256 bytes":
        assert said in result.err
    assert "1,000 points of 2 groups" in result.err and "group =b: 3 clusters" in result.err
    assert result.err.partition("In group 7:")[2].count("  cluster ") == 2
    assert "in.csv, group 7: 2 clusters" in Path("out.svg").read_text()
    assert "The groups are 7, =b" in shell("streamproc cluster in.csv --group-by tenant --group 8", 1).err


def test_an_id_in_two_groups_is_skipped_and_explained_unless_it_may_move(shell):
    write("tenant,id,x,y", ROWS)
    command = "streamproc cluster in.csv --group-by tenant --id id --features x,y"
    result = shell(command)
    assert "400 with the id of a point in another group (--id tenant,id" in result.err
    assert not any(row["cluster"] for row in result.rows[400:800]) and all(row["cluster"] for row in result.rows[:400])
    refusal = shell("streamproc cluster in.csv --group-by tenant --id id", 1).err
    assert "--id tenant,id" in refusal and "--features x,y" not in refusal
    moved = shell(command + " --allow-regrouping")
    assert {row["group"] for row in moved.rows} == {"'=b"} and "600 points of 1 group" in moved.err


def test_groups_past_the_limit_are_skipped_and_text_and_tables_take_groups(shell):
    lines = ["disk sda is full", "user bob logged in"]
    write("host,level,text", [(f"h{row % 3}", "a:b", lines[row // 3 % 2]) for row in range(120)])
    result = shell("streamproc cluster in.csv --group-by host,level --text text --embedder log --max-groups 2")
    assert "40 with a group beyond the first 2" in result.err and result.rows[0]["group"] == "h0:a\\:b"
    assert len({row["cluster"] for row in result.rows} - {""}) == 4
    write("site,x,y", [(site, *point) for site in "ab" for point in TWO])
    result = shell("streamproc cluster in.csv --group-by site --standardize")
    assert "site:" not in result.err and len(set(groups(result)) - {"-1"}) == 4


def test_accents_have_one_spelling_and_other_look_alikes_are_named(shell):
    write("tenant,x", [(name, 1) for name in ("Zoe\u0308", "Zo\u00eb", "acme", "ACME", "7", "7.0")])
    said = shell("streamproc cluster in.csv --group-by tenant --group Zoe\u0308").err
    assert "Groups: 5" in said and "'acme' and 'ACME', '7' and '7.0'" in said
