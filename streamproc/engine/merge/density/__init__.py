"""The default merge: climb to density peaks, then join them, closest first, until only real valleys are left."""
