# shellcheck shell=sh
# What test_hosts.py runs in the guest. Each case leaves NAME.pb.gz, NAME.log and NAME.status.
cpu1=/sys/devices/system/cpu/cpu1/online

set_kernel() { echo "$2" >"/proc/sys/kernel/$1"; }

# record NAME ARGUMENTS: as $user, if that is set.
record() {
    name=$1
    shift
    set -- oldflame record -v -F 199 -o "$name.pb.gz" "$@"
    if [ -n "$user" ]; then su "$user" -c "HOME=/tmp $*"; else "$@"; fi 2>"$name.log"
    echo $? >"$name.status"
}

await_file() { until [ -e "$1" ]; do sleep 0.3; done; }

# await_cpu COUNT NAME...: until each has seen CPU 1 come online that often, for 20 s at most.
await_cpu() {
    count=$1 tries=100
    shift
    for name; do
        until [ "$(grep -c "CPU 1 came online" "$name.log")" -ge "$count" ]; do
            [ $((tries -= 1)) -gt 0 ] || break
            sleep 0.2
        done
    done
}

start() {
    name=$1
    shift
    # With so small a copy a ring holds all of a program's run, however late it is drained.
    oldflame "$@" -v -F 199 --stack-size 2K 2>"$name.log" &
    agent=$!
    agents="$agents $name:$agent"
    until grep -qs "(oldflame-sample) . $agent " /proc/[0-9]*/stat; do
        kill -0 "$agent" || break
        sleep 0.1
    done
}

stop_all() {
    for agent in $agents; do kill "${agent#*:}"; done
    for agent in $agents; do
        wait "${agent#*:}"
        echo $? >"${agent%:*}.status"
    done
}

uname -r >release
mkdir /tmp/cgroup
mount -t cgroup -o perf_event none /tmp/cgroup
mkdir /tmp/cgroup/chosen

set_kernel kptr_restrict 0
# The kernel's names are read once here, rather than by several agents at a time.
record kernel -- shapes kernel 400

# CPU 1 is offline when the captures start, comes online, and is then cycled.
echo 0 >$cpu1
for program in first second; do
    await_file /tmp/start-$program
    taskset 2 $program 600
    taskset 2 $program-waits blocks 200 >/dev/null
    : >/tmp/$program-done
done &
worker=$!
echo $worker >/tmp/cgroup/chosen/tasks
start plug-pid record -d 200 -p $worker -o plug-pid.pb.gz
start plug-host record -d 200 --include first --include second -o plug-host.pb.gz
start plug-cgroup record -d 200 --cgroup /tmp/cgroup/chosen -o plug-cgroup.pb.gz
start plug-run run -d 3 --include first --include second --backend dir=/out/plug-run
# RHEL 6 records no switches.
case $(uname -r) in 2.6.*) waiting= ;; *) waiting=plug-waits ;; esac
[ -z "$waiting" ] || start plug-waits record -d 200 --event off-cpu -F 999 --cgroup /tmp/cgroup/chosen \
    -o plug-waits.pb.gz
echo 1 >$cpu1
await_cpu 1 plug-pid plug-host plug-cgroup plug-run $waiting
: >/tmp/start-first
await_file /tmp/first-done
echo 0 >$cpu1
echo 1 >$cpu1
await_cpu 2 plug-pid plug-host plug-cgroup plug-run $waiting
: >/tmp/start-second
wait $worker
stop_all

user=nobody
su nobody -c "exec chain 600000" &
own=$!
first 600000 &
roots=$!
for level in 3 2 1 0; do
    set_kernel perf_event_paranoid $level
    record paranoid$level -d 1
done
set_kernel perf_event_paranoid 2
mount -o remount,hidepid=2 /proc && record hidepid -d 2
kill $own $roots
user=

set_kernel kptr_restrict 2
record kptr -- shapes kernel 400
set_kernel kptr_restrict 0

set_kernel perf_event_max_sample_rate 100
record rate -- chain 600
set_kernel perf_event_max_sample_rate 100000

mkdir /tmp/security
if mount -t securityfs none /tmp/security && [ -e /tmp/security/lockdown ]; then
    echo confidentiality >/tmp/security/lockdown
    cat /tmp/security/lockdown >lockdown.mode
    record lockdown -- chain 400
fi

oldflame doctor --json >doctor.json 2>doctor.log
echo $? >doctor.status
