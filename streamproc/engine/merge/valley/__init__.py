"""The default merge: find communities among the items, and join them until only real valleys are left."""
