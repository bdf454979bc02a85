#!/bin/sh
# The producer and the label table, with kcat.
# Usage: sh kcat.sh send|delete|table BROKER APP
set -eu
broker=$2 app=$3

case $1 in
send) # The key ends at the first "|".
    printf '%s\n' 'north|{"vector": [0, 1]}' 'south|{"vector": [0, -1]}' | kcat -P -b "$broker" -t "$app-points" -K '|'
    ;;
delete) # -Z sends an empty value as a tombstone.
    echo 'south|' | kcat -P -b "$broker" -t "$app-points" -K '|' -Z
    ;;
table) # The last record of each key counts.
    kcat -C -e -q -b "$broker" -t "$app-labels" -X isolation.level=read_committed -f '%k\t%s\n' |
        awk -F '\t' '{ last[$1] = $2 } END { for (id in last) if (last[id] != "") print id "\t" last[id] }'
    ;;
*)
    echo "usage: sh kcat.sh send|delete|table BROKER APP" >&2
    exit 2
    ;;
esac
