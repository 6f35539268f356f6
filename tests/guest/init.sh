#!/bin/sh
# Process 1 of a guest: runs /script in /out, and prints what it left there to the console.
/bin/busybox --install -s /bin
export PATH=/bin:/sbin:/usr/bin:/usr/sbin HOME=/root
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t debugfs none /sys/kernel/debug
mkdir /dev/shm
mount -t tmpfs tmpfs /dev/shm
ifconfig lo 127.0.0.1 up
cd /out || exit
sh -x /script >script.log 2>&1 </dev/null &
script=$!
{
    sleep 500
    echo "The script did not finish:"
    tail -n 20 script.log
    ps -o pid,ppid,stat,comm
    echo results-end
} &
wait $script
echo $? >script.status
kill -KILL -1
dmesg >dmesg.log
dmesg -n 1
echo results-begin
tar -c . | base64
echo results-end
# The console is still sending, and QEMU is stopped from outside.
sleep 60
