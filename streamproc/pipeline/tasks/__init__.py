"""What route, a shard and the merge read, remember and write. Needs no broker, no Faust and no clock."""
