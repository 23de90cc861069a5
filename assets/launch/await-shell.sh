# shellcheck shell=bash
# What the pods of `muster run -it` run. The client writes a line into the pipe every few seconds. If that stops, rank 0
# fails, which ends the job and frees its GPUs even where the client could not.
((NODE_RANK == 0)) || exec sleep infinity
mkfifo /dev/shm/muster-shell || exit
exec 3<>/dev/shm/muster-shell
while read -r -t 120 -u 3 line && [[ $line != gone ]]; do :; done
echo "muster: the shell's client has gone" >&2
exit 1
