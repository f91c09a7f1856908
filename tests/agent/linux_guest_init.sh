#!/bin/busybox sh
# The test guest's only start-up script. The words in capitals are what tests wait for on the serial port.
export PATH=/bin HOME=/ PS1='guest# '
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
exec < /dev/ttyS0 > /dev/ttyS0 2>&1
for module in /modules/*; do insmod "$module"; done
[ -d /sys/firmware/efi ] && insmod /efivarfs.ko && mount -t efivarfs efivars /sys/firmware/efi/efivars
for link in /sys/class/net/*; do ip link set "${link##*/}" up; done
mount -o sync /dev/vda2 /data
mount -t iso9660 -o ro /dev/vdb /seed && hostname "$(sed -n 's/^local-hostname: //p' /seed/meta-data)"

button=$(grep -l 'Power Button' /sys/class/input/event*/device/name | cut -d/ -f5)
(dd if="/dev/input/$button" of=/dev/null bs=24 count=1 2> /dev/null; umount /data; poweroff -f) &

echo "GUEST BOOTED"
[ "$(head -c 2 /seed/user-data)" = '#!' ] && sh /seed/user-data < /dev/null
echo "GUEST READY"
while true; do setsid sh -c 'exec sh < /dev/ttyS0 > /dev/ttyS0 2>&1'; done
