#!/usr/bin/env bash
# Runs a command in an emulated computer with no network, whose kernel has drivers for test cameras.
# It sees this computer's files, and its changes to them are thrown away.
#
#   test/in_vm.sh KERNEL .venv/bin/pytest test/test_v4l2.py
#
# KERNEL is a folder with Debian's linux-image package unpacked in it (`dpkg -x`).
# Needs qemu-system-x86, busybox-static, kmod and v4l-utils.
set -euo pipefail
kernel=$(realpath "$1")
shift
version=$(ls "$kernel/lib/modules")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
[[ -e $kernel/lib/modules/$version/modules.dep ]] || depmod -b "$kernel" "$version"

mkdir -p "$scratch"/start/{host,ram,root}
cp /bin/busybox "$scratch/start"
modules=$(modprobe -d "$kernel" -S "$version" -aD virtio_pci 9pnet_virtio 9p overlay | awk '/^insmod/ && !seen[$2]++ {print $2}')
cp $modules "$scratch/start"
cat > "$scratch/start/job" << END
export PATH=$(printf %q "$PATH") PYTHONDONTWRITEBYTECODE=1 WEED_PERCEPTION_IN_VM=1
mount -t proc proc /proc && mount -t sysfs sysfs /sys && mount -t devtmpfs dev /dev
modprobe -d $(printf %q "$kernel") vivid n_devs=2 node_types=1,1 multiplanar=1,2
modprobe -d $(printf %q "$kernel") uvcvideo nodrop=1  # Damaged frames are then marked, not dropped.
modprobe -d $(printf %q "$kernel") vhci-hcd
cd $(printf %q "$PWD") && $(printf '%q ' "$@")
echo "The command ended with status \$?."
END
cat > "$scratch/start/init" << END
#!/busybox sh
for module in $(basename -a $modules | xargs); do /busybox insmod /\$module; done
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
/busybox mount -t tmpfs ram /ram && /busybox mkdir /ram/upper /ram/work
/busybox mount -t overlay -o lowerdir=/host,upperdir=/ram/upper,workdir=/ram/work root /root
/busybox cp /job /root && exec /busybox switch_root /root /bin/bash /job
END
chmod +x "$scratch/start/init"
(cd "$scratch/start" && find . | busybox cpio -o -H newc > ../initrd 2> /dev/null)

# The kernel panics when the job ends, and QEMU then exits.
qemu-system-x86_64 -accel tcg -cpu Nehalem -m 3G -nic none -display none -serial stdio -no-reboot \
    -kernel "$kernel/boot/vmlinuz-$version" -initrd "$scratch/initrd" \
    -append "console=ttyS0 loglevel=0 panic=-1 mitigations=off" \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    < /dev/null | tee "$scratch/log"
grep -q "ended with status 0\." "$scratch/log"
