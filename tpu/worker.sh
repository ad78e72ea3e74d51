#!/usr/bin/env bash
# The actions that the launcher runs on a TPU worker, from the worker's home folder. gcloud repeats a command if its
# connection fails, so each action is safe to run twice. Each setting is a file of NUL-terminated strings, in this
# script's folder.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
lock=${TMPDIR:-/tmp}/glossax-run.lock
log=$HOME/glossax.log
ending=$HOME/glossax.ending
venv=$HOME/glossax-venv

for setting in arguments workdir attempt python deletion trial_deletion; do
    mapfile -d '' "$setting" <"$here/$setting"
done

is_running() { ! flock --nonblock "$lock" true; }

install() {
    export PATH=$PATH:$HOME/.local/bin
    # The images' own Python is too old for JAX.
    command -v uv >/dev/null || python3 -m pip install --quiet --user uv
    [ -x "$venv/bin/python" ] || uv venv --quiet --python "$python" "$venv"
    uv pip install --quiet --python "$venv/bin/python" --reinstall-package glossax "$here/source"
    sudo -n sh -c 'echo always >/sys/kernel/mm/transparent_hugepage/enabled' 2>/dev/null || true
}

# Runs on worker 0 only. Checks that it may write the logs and delete the slice, and marks it as the leader.
lead() {
    if [[ $workdir == gs://* ]] && ! echo "$attempt started" | gcloud storage cp - "$workdir/logs/status"; then
        echo "the slice's service account cannot write to $workdir; give it the role Storage Object Admin" >&2
        exit 1
    fi
    # Try to delete a slice that does not exist. Permission is checked first, so NOT_FOUND means that it is granted.
    if [ ${#deletion[@]} -gt 0 ] && ! answer=$("${trial_deletion[@]}" 2>&1) && [[ $answer != *NOT_FOUND* ]]; then
        echo "the slice's service account could not delete it at the end; give it the role TPU Admin. $answer" >&2
        exit 1
    fi
    touch "$here/is_leader"
}

start() {
    [ "$(cat "$here/started" 2>/dev/null)" != "$attempt" ] || return 0
    exec 9>>"$lock"
    flock --wait 5 9 || { echo "another run is going on this worker" >&2; exit 1; }
    rm -f "$ending"
    echo "$attempt" >"$here/started"
    setsid nohup bash "$here/worker.sh" supervise </dev/null >>"$log" 2>&1 &
}

supervise() {
    echo "== $(date -u +%FT%TZ) glossax ${arguments[*]@Q}"
    status=0
    "$venv/bin/python" -P -m glossax "${arguments[@]}" 9>&- || status=$?
    echo "== $(date -u +%FT%TZ) exit status $status"
    echo "$status" >"$ending"
    [[ $workdir == gs://* ]] || return 0
    gcloud storage cp "$log" "$workdir/logs/$(hostname)-$attempt.log" || true

    # A run that was told to stop, as by a preemption, has not ended.
    [ -e "$here/is_leader" ] && [ "$status" != 130 ] && [ "$status" != 143 ] || return 0
    # Wait for the other workers to copy their logs. Wait longer after a failure, in case a preemption caused it.
    sleep "${GLOSSAX_GRACE_SECONDS:-$((status == 0 ? 30 : 120))}"
    gcloud storage cp "$log" "$workdir/logs/last.log" || true
    echo "$attempt $status" | gcloud storage cp - "$workdir/logs/status" || true
    [ ${#deletion[@]} -gt 0 ] || return 0
    for _ in 1 2 3 4 5; do
        "${deletion[@]}" && break
        sleep 60
    done
}

state() {
    echo "$workdir"
    if is_running; then echo running; else cat "$ending" 2>/dev/null || echo absent; fi
}

stop() {
    pkill -u "$(id -u)" -f -- "$venv/bin/python -P -m glossax" || true
    flock --wait 600 "$lock" true
}

case $1 in
install | lead | start | supervise | state | stop) "$1" ;;
*) exit 2 ;;
esac
