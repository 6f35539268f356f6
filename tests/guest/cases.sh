# shellcheck shell=sh
# What test_kernel.py runs in the guest. Each case leaves NAME.pb.gz, NAME.log and NAME.status.
uname -r >release
# As RHEL has it. Old kernels then show addresses only to a privileged reader.
echo 1 >/proc/sys/kernel/kptr_restrict

attempt() {
    name=$1
    shift
    oldflame "$@" 2>"$name.log"
    echo $? >"$name.status"
}

record() {
    name=$1
    shift
    attempt "$name" record -v -F 99 -o "$name.pb.gz" "$@"
}

# Starts a program in the background as $busy, and waits until it has used some CPU time.
start_busy() {
    "$@" 600000 &
    busy=$!
    while [ "$(awk '{ print $14 + $15 }' "/proc/$busy/stat")" -lt 10 ]; do sleep 0.1; done
}

for shape in plain sized signalled kernel reading library threaded; do
    record $shape -- shapes $shape 800
done
record quick --syscall-stacks off -- shapes reading 800
record pointers -- shapes-fp sized 800
record bare -- shapes-bare sized 800
record chained --unwind fp -- shapes-fp sized 800
record signed -- shapes-hardened signalled 800

record idle -d 1
# CPU 1 runs no task, but receives what CPU 0 sends.
echo 2 >/sys/class/net/lo/queues/rx-0/rps_cpus
ifconfig lo mtu 1500
start_busy taskset 1 shapes sending
taskset -p 1 $$
record softirq -d 16
taskset -p 3 $$
record softirq-excluded -d 1 --include shapes
kill "$busy"
echo 0 >/sys/class/net/lo/queues/rx-0/rps_cpus

# With no pause between its scans, khugepaged keeps a CPU busy.
huge=$(echo /sys/kernel/mm/*transparent_hugepage | cut -d' ' -f1)
echo never >"$huge/enabled"
echo 0 >"$huge/khugepaged/scan_sleep_millisecs"
echo always >"$huge/enabled"
shapes hoarding &
record kthreads -d 2
kill $!
echo never >"$huge/enabled"

start_busy taskset 1 shapes plain
on_first=$busy
start_busy taskset 2 shapes-fp plain
taskset -p 1 $$
record each-cpu -d 3
taskset -p 3 $$
kill "$on_first" "$busy"

raised >raised.log

start_busy shapes plain
record host -d 1
record pid -d 1 -p "$busy"

mkdir /tmp/cgroup
mount -t cgroup -o perf_event none /tmp/cgroup
mkdir /tmp/cgroup/chosen
outsider=$busy
start_busy shapes-fp plain
echo "$busy" >/tmp/cgroup/chosen/tasks
record cgroup -d 2 --cgroup /tmp/cgroup/chosen
kill "$outsider" "$busy"

# A state directory of its own, so that the names cannot come from the cache.
cp /bin/shapes /tmp/doomed
start_busy /tmp/doomed plain
rm /tmp/doomed
record deleted -d 1 -p "$busy" --state-dir /tmp/empty
kill "$busy"

servers /etc/server.pem
deliver() {
    attempt "$1" record -F 199 --state-dir "/tmp/$1" \
        --backend "http=$2/$1.pb.gz" -- shapes plain 800
}
deliver http http://profiles.test
deliver https https://profiles.test
attempt impostor record --backend http=https://other.test/impostor.pb.gz -- true
