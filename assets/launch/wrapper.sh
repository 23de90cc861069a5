# shellcheck shell=bash
# The first process of a workload's container. It runs the command in $1, and leaves its exit code in `code`.
#
# A shell does not pass SIGTERM on, and a container ends with its first process. So on SIGTERM this finds the programs
# beneath the command's shells, signals them, and waits for all of them. The shells are paused meanwhile: they start
# nothing more, and their ended children keep their exit codes in /proc.

# Fills `parent` with the command's live processes, `caught` with their signal handlers, and `ended` with the wait
# status of its zombies. A process stays known after its parent has gone.
scan() {
  local file line pid up found=1
  local -a fields above=() state=() status=()
  for file in /proc/[0-9]*/stat; do
    read -r line <"$file" || continue
    pid=${line%% *}
    # shellcheck disable=SC2206 # After the name come only a letter and numbers.
    fields=(${line##*) })
    state[pid]=${fields[0]} above[pid]=${fields[1]} caught[pid]=${fields[31]} status[pid]=${fields[49]}
  done
  while ((found)); do
    found=0
    for pid in "${!above[@]}"; do
      up=${above[pid]}
      ((!known[pid] && (up == $$ || known[up]))) && known[pid]=1 found=1
    done
  done
  parent=() ended=()
  for pid in "${!known[@]}"; do
    case ${state[pid]} in
      '') unset 'known[pid]' ;;
      Z) ended[pid]=${status[pid]} ;;
      *) parent[pid]=${above[pid]} ;;
    esac
  done
}

is_shell() { [[ /proc/$1/exe -ef $BASH || /proc/$1/exe -ef /bin/sh ]]; }

# A trap on EXIT makes bash catch SIGTERM too, along with every other fatal signal, such as SIGVTALRM.
traps_term() { (((caught[$1] & (1 << 14 | 1 << 25)) == 1 << 14)); }

feeds() { [[ $1 != "$2" && (/proc/$1/fd/1 -ef /proc/$2/fd/0 || /proc/$1/fd/2 -ef /proc/$2/fd/0) ]]; }

# Such as tee, which must outlive the program before it.
reads_from_another() {
  local other
  [[ -p /proc/$1/fd/0 ]] || return 1
  for other in "${!parent[@]}"; do feeds "$other" "$1" && return 0; done
  return 1
}

awaits_child() {
  local child
  for child in "${!parent[@]}"; do ((parent[child] == $1)) && ! feeds "$1" "$child" && return 0; done
  return 1
}

pause_shells() {
  local pid found=1
  while ((found)); do
    found=0
    scan
    for pid in "${!parent[@]}"; do
      ((!paused[pid])) && is_shell "$pid" && is_due "$pid" && ! traps_term "$pid" && ! reads_from_another "$pid" &&
        kill -STOP "$pid" && paused[pid]=1 found=1
    done
  done
}

# A shell gives a background command /dev/null for reading only, while the others inherit it for writing too.
in_background() { [[ /proc/$1/fd/0 -ef /dev/null && $(<"/proc/$1/fdinfo/0") =~ flags:.[0-7]*0[^0-7] ]]; }

# A program stops its own children, as torchrun does its workers. So does a script that traps SIGTERM, but its trap has
# to wait for a command in the foreground.
is_due() {
  local up=${parent[$1]}
  ((parent[up])) || return 0
  is_shell "$up" && is_due "$up" && ! { traps_term "$up" && in_background "$1"; }
}

stop() {
  trap : TERM
  local pid tick=0 youngest=0
  local -a known=() parent=() caught=() ended=() paused=() pending=() signalled=() due=()
  pause_shells
  # Whatever starts from here on is part of the shutdown, and gets no signal. Each value is the tick to wait for.
  for pid in "${!parent[@]}"; do pending[pid]=0; done
  while :; do
    for pid in "${!ended[@]}"; do
      # The youngest is the one that ran in the foreground. Death by SIGTERM is what the shells report anyway.
      ((signalled[pid] && ended[pid] != 15 && pid > youngest)) &&
        youngest=$pid program_code=$((ended[pid] & 127 ? 128 + (ended[pid] & 127) : ended[pid] >> 8))
    done
    ((${#parent[@]})) || return 0
    due=()
    for pid in "${!pending[@]}"; do
      if ((!parent[pid])); then
        unset 'pending[pid]'
      elif ((paused[pid])); then
        awaits_child "$pid" || due+=("$pid")
      elif reads_from_another "$pid"; then
        # It gets a second to write out the end of its input.
        pending[pid]=$((tick + 10))
      elif ((tick >= pending[pid])) && is_due "$pid"; then
        due+=("$pid")
      fi
    done
    for pid in "${due[@]}"; do
      kill -TERM "$pid"
      ((paused[pid])) && kill -CONT "$pid"
      signalled[pid]=1
      unset 'pending[pid]'
    done
    sleep 0.1
    ((++tick))
    scan
  done
}

trap 'exit 143' TERM
bash -c -- "$1" 0<>/dev/null &
program_code=143
trap 'stop 2>/dev/null' TERM
# A signal ends a wait early.
while kill -0 $! 2>/dev/null; do wait $!; done
wait $!
code=$?
((code != 143)) || code=$program_code

# The kubelet reports whole seconds, which cannot tell the rank that failed from those that failed for want of it.
if [[ -w /dev/termination-log && ! -s /dev/termination-log && $EPOCHREALTIME ]]; then
  echo "muster.dev/ended-at=${EPOCHREALTIME/,/.}" >/dev/termination-log
fi
