# The programs of a real cluster, which tests/fixtures/kubernetes/cluster.sh starts.
set -euo pipefail
. .ci/lib.sh

apt_install busybox-static iproute2
command -v containerd >/dev/null || apt_install containerd
conda_install etcd
conda_install kubernetes-client kubectl
conda_install kubernetes-node kubelet kubeadm
conda_install kubernetes-server kube-apiserver kube-controller-manager kube-scheduler
conda_install cni-plugins cnitool
