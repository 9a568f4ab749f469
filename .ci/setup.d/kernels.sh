# QEMU, Debian 12's two cloud kernels, and a root for them. The kernels are unpacked, not installed.
set -euo pipefail
. .ci/lib.sh

apt_install qemu-system-x86 busybox-static cpio e2fsprogs kmod

# What a guest needs to boot and to run a sandbox, then what the prying attempts go after.
modules=(virtio_pci virtio_blk ext4 crc32c_generic overlay vsock sctp)

for flavour in 6.1:linux-image-cloud-amd64 6.12:linux-image-6.12-cloud-amd64; do
    folder=$TOOLS/kernels/${flavour%:*}
    [ -e "$folder/vmlinuz" ] && continue
    work=$(mktemp -d)
    package=$(apt-cache depends "${flavour#*:}" | awk '/Depends: linux-image/ { print $2 }')
    (cd "$work" && apt-get download -qq -o APT::Sandbox::User=root "$package")
    dpkg-deb -x "$work"/*.deb "$work"
    release=${package#linux-image-}
    depmod -b "$work" "$release"
    rm -rf "$folder"
    mkdir -p "$folder/modules"
    # They are numbered in the order in which they must be loaded.
    modprobe -d "$work" -S "$release" -a --show-depends "${modules[@]}" | awk '$1 == "insmod" && !seen[$2]++ { print ++n + 10, $2 }' |
        while read -r number file; do xz -dcf "$file" >"$folder/modules/$number-$(basename "${file%.xz}")"; done
    mv "$work/boot/vmlinuz-$release" "$folder/vmlinuz"
    rm -rf "$work"
done

if [ ! -e "$TOOLS/kernels/root.img" ]; then
    examples/images/build-base.sh
    work=$(mktemp -d)
    chmod 755 "$work"
    container=$(docker create gauntlet-base:bookworm)
    docker export "$container" | tar -x -C "$work" --exclude 'dev/*' --exclude .dockerenv
    docker rm "$container" >/dev/null
    cp /bin/busybox "$work/bin/"
    mke2fs -q -F -t ext4 -O ^has_journal -d "$work" "$TOOLS/kernels/root.new" 1G
    mv "$TOOLS/kernels/root.new" "$TOOLS/kernels/root.img"
    rm -rf "$work"
fi
