#!/usr/bin/env bash
# A disposable one-node Kubernetes cluster for the tests and the demo. It runs in
# namespaces of its own, so it takes no port of the host and cannot reach a network.
set -euo pipefail

usage() {
  cat >&2 <<'END'
usage: cluster.sh up [--api-only]         start; --api-only leaves out the node and controllers
       cluster.sh exec COMMAND...         run a command inside, with kubectl and helm on the PATH
       cluster.sh load IMAGE.tar          make an image archive available to pods
       cluster.sh down [--keep-logs DIR]  end all that runs inside and delete the state

Run as root, after: scripts/tools.py kubernetes helm node
Commands inside get KUBECONFIG and NODE_IP, the address at which pods reach them.

CLUSTER_DIR  the state, one folder per cluster (default: cluster in the tools folder)
KUBE_BIN     the Kubernetes programs (default: kubernetes/bin in the tools folder)
CNI_BIN      the CNI plugins (default: /usr/lib/cni)
END
  exit 2
}

script=$(realpath "$0")
TABLESYNC_TOOLS=$(realpath -m "${TABLESYNC_TOOLS:-${script%/*}/../.tools}")
KUBE_BIN=$(realpath -m "${KUBE_BIN:-$TABLESYNC_TOOLS/kubernetes/bin}")
CLUSTER_DIR=$(realpath -m "${CLUSTER_DIR:-$TABLESYNC_TOOLS/cluster}")
export TABLESYNC_TOOLS KUBE_BIN CLUSTER_DIR
export PATH=$KUBE_BIN:$TABLESYNC_TOOLS/helm/bin:$PATH:/usr/sbin:/sbin
export NODE_IP=10.244.0.1 KUBECONFIG=$CLUSTER_DIR/kubeconfig KUBECACHEDIR=$CLUSTER_DIR/cache

pod_network=10.244.0.0/24
service_network=10.96.0.0/24
api_service_ip=10.96.0.1
# Names the network namespace and the cgroups, which all clusters on a host share.
cluster_id=tablesync-$(sha256sum <<<"$CLUSTER_DIR" | cut -c1-12)

fail() {
  echo "cluster.sh: $*" >&2
  exit 1
}

wait_until() {
  local deadline=$((SECONDS + 120)) output
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || fail "gave up on '$*': $output (logs: $CLUSTER_DIR/log)"
    sleep 0.25
  done
}

# Process ids are reused, so the recorded one counts only inside our network namespace.
find_init() {
  local pid
  [[ -s $CLUSTER_DIR/pid ]] || return 1
  pid=$(<"$CLUSTER_DIR/pid")
  [[ $(ip netns identify "$pid" 2>/dev/null) == "$cluster_id" ]] || return 1
  echo "$pid"
}

enter() {
  local pid
  pid=$(find_init) || fail "no cluster is running in $CLUSTER_DIR"
  nsenter --target "$pid" --ipc --mount --net --pid --uts --wd="$PWD" -- "$@"
}

load_image() {
  enter ctr --namespace k8s.io images import - <"$1"
}

# Every component shares one administrator certificate. Pods use service accounts,
# so RBAC still binds them.
write_credentials() {
  local issue=(openssl req -x509 -nodes -days 30 -newkey ec -pkeyopt ec_paramgen_curve:P-256)
  local names=DNS:kubernetes.default.svc,IP:$api_service_ip,IP:$NODE_IP,IP:127.0.0.1
  "${issue[@]}" -subj /CN=tablesync-test-ca -out ca.crt -keyout ca.key
  "${issue[@]}" -subj /O=system:masters/CN=admin -out admin.crt -keyout admin.key \
    -CA ca.crt -CAkey ca.key -addext "subjectAltName=$names" -addext basicConstraints=CA:FALSE
  openssl ecparam -genkey -noout -name prime256v1 -out tokens.key
  install -m 600 /dev/stdin "$KUBECONFIG" <<END
apiVersion: v1
kind: Config
clusters:
  - name: local
    cluster:
      server: https://127.0.0.1:6443
      certificate-authority: $CLUSTER_DIR/ca.crt
users:
  - name: admin
    user:
      client-certificate: $CLUSTER_DIR/admin.crt
      client-key: $CLUSTER_DIR/admin.key
contexts:
  - name: local
    context: {cluster: local, user: admin}
current-context: local
END
}

# Each pod needs a sandbox image, and none can be pulled: a sleeping busybox will do.
write_sandbox_image() {
  local digest
  install -D "$(command -v busybox)" sandbox/sleep
  tar -C sandbox -cf sandbox/layer.tar sleep
  digest=$(sha256sum sandbox/layer.tar | cut -c1-64)
  cat >sandbox/config.json <<END
{
  "architecture": "$(dpkg --print-architecture)",
  "os": "linux",
  "config": {"Entrypoint": ["/sleep", "inf"], "User": "65535"},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]}
}
END
  cat >sandbox/manifest.json <<END
[{"RepoTags": ["localhost/sandbox:1"], "Config": "config.json", "Layers": ["layer.tar"]}]
END
  tar -C sandbox -cf sandbox.tar config.json layer.tar manifest.json
}

write_node_configuration() {
  mkdir cni
  cat >cni/bridge.conflist <<END
{
  "name": "pods",
  "cniVersion": "1.0.0",
  "plugins": [{
    "type": "bridge",
    "bridge": "cni0",
    "hairpinMode": true,
    "isDefaultGateway": true,
    "ipam": {"type": "host-local", "subnet": "$pod_network"}
  }]
}
END
  cat >containerd.toml <<END
version = 2
# This plugin writes to the host's /opt.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/sandbox:1"
# Root in a container may not lower an OOM score.
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "${CNI_BIN:-/usr/lib/cni}"
conf_dir = "$CLUSTER_DIR/cni"
END
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509:
    clientCAFile: $CLUSTER_DIR/ca.crt
tlsCertFile: $CLUSTER_DIR/admin.crt
tlsPrivateKeyFile: $CLUSTER_DIR/admin.key
clusterDomain: cluster.local
clusterDNS: [$NODE_IP]
resolvConf: ""
# A changed Secret reaches its pods in seconds, not in a minute.
syncFrequency: 3s
# Take the host as it is.
failCgroupV1: false
failSwapOn: false
makeIPTablesUtilChains: false
oomScoreAdj: 0
volumePluginDir: /var/lib/kubelet/volume-plugins
# A well-filled host disk must not evict pods or drop the loaded images.
evictionHard:
  memory.available: 100Mi
imageGCHighThresholdPercent: 100
END
  cat >Corefile <<END
cluster.local {
  kubernetes cluster.local {
    kubeconfig $KUBECONFIG local
  }
}
END
}

# Nest under the caller's cgroups, so that the cluster stays within the caller's limits.
create_cgroups() {
  local controllers own filter hierarchy parent setting
  while IFS=: read -r _ controllers own; do
    filter=(--types cgroup2)
    [[ -z $controllers ]] || filter=(--types cgroup --options "$controllers")
    hierarchy=$(findmnt --noheadings --first-only --output TARGET "${filter[@]}") || continue
    parent=$hierarchy${own%/}
    mkdir "$parent/$cluster_id"
    echo "$hierarchy $parent/$cluster_id" >>cgroups
    if [[ $controllers == cpuset ]]; then # a new cpuset is empty and admits no process
      for setting in cpuset.cpus cpuset.mems; do
        cat "$parent/$setting" >"$parent/$cluster_id/$setting"
      done
    fi
  done </proc/self/cgroup
}

up() {
  local mode=${1-} group
  [[ -z $mode || $mode == --api-only ]] || usage
  ((EUID == 0)) || fail "starting a cluster needs root"
  [[ -x $KUBE_BIN/kube-apiserver ]] || fail "$KUBE_BIN is incomplete. Run: scripts/tools.py kubernetes"
  [[ -n $mode ]] || command -v containerd >/dev/null || fail "containerd is missing. Run: scripts/tools.py node"
  case $CLUSTER_DIR/ in
    /run/* | /var/lib/* | /var/log/*) fail "the cluster mounts over $CLUSTER_DIR. Set another CLUSTER_DIR" ;;
  esac
  [[ ! -e $CLUSTER_DIR ]] || fail "$CLUSTER_DIR exists. Run 'down', or set another CLUSTER_DIR"

  mkdir -p "$CLUSTER_DIR"/{log,var/lib,var/log}
  cd "$CLUSTER_DIR"
  touch cgroups # also tells `down` that this folder is ours to delete
  write_credentials 2>log/openssl.log || fail "openssl failed: $(<log/openssl.log)"
  if [[ -z $mode ]]; then
    write_sandbox_image
    write_node_configuration
  fi
  create_cgroups
  ip netns add "$cluster_id"
  (
    while read -r _ group; do echo "$BASHPID" >"$group/cgroup.procs"; done <cgroups
    exec setsid --fork nsenter --net="/run/netns/$cluster_id" \
      unshare --fork --cgroup --ipc --mount --pid --uts "$script" _init "$mode"
  ) </dev/null &>log/init.log || fail "cannot start: $(<log/init.log)"

  wait_until enter kubectl get --raw /readyz
  if [[ -z $mode ]]; then
    wait_until load_image sandbox.tar
    wait_until enter kubectl wait node/node --for=condition=Ready --timeout=0
    # Pods are refused or stuck until the controllers have made these.
    wait_until enter kubectl get serviceaccount/default configmap/kube-root-ca.crt
  fi
}

isolate_files() {
  local hierarchy group path
  mount --no-mtab -t proc proc /proc
  mount --no-mtab -t tmpfs -o mode=755 tmpfs /run
  for path in var/lib var/log; do mount --bind "$path" "/$path"; done
  while read -r hierarchy group; do mount --bind "$group" "$hierarchy"; done <cgroups

  # These sysctls belong to the whole host. The kubelet will not start unless it can
  # write six of them, so it is handed plain files in their place.
  for path in fs kernel vm; do mount --bind -o ro "/proc/sys/$path" "/proc/sys/$path"; done
  for path in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_max{bytes,keys}}; do
    cat "/proc/sys/$path" >"/run/${path##*/}"
    mount --bind "/run/${path##*/}" "/proc/sys/$path"
  done

  # With systemd-resolved, /etc/resolv.conf points into the /run that was just hidden.
  path=$(realpath -m /etc/resolv.conf)
  [[ $path != /run/* ]] || install -D /dev/null "$path"
  echo "nameserver $NODE_IP" >resolv.conf
  mount --bind resolv.conf "$path"
  mount --make-rshared /
}

create_network() {
  hostname node
  ip link set lo up
  # Without a fixed address, a bridge changes its own as pods come and go.
  ip link add cni0 address 02:00:00:00:00:01 type bridge
  ip address add "$NODE_IP/24" dev cni0
  ip link set cni0 up
  ip route add "$service_network" dev cni0
}

spawn() {
  "$@" &>"log/$1.log" &
}

start_api() {
  spawn etcd --data-dir etcd
  # This etcd is too old for streaming lists, and watches fail while they are enabled.
  # The admission plugin checks who may set an owner, as OpenShift does.
  spawn kube-apiserver --feature-gates WatchList=false --etcd-servers http://127.0.0.1:2379 \
    --advertise-address "$NODE_IP" --service-cluster-ip-range "$service_network" \
    --authorization-mode RBAC --client-ca-file ca.crt \
    --enable-admission-plugins OwnerReferencesPermissionEnforcement \
    --tls-cert-file admin.crt --tls-private-key-file admin.key \
    --kubelet-client-certificate admin.crt --kubelet-client-key admin.key \
    --kubelet-preferred-address-types InternalIP \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-signing-key-file tokens.key --service-account-key-file tokens.key
}

start_node() {
  local login=(--kubeconfig "$KUBECONFIG") alone=(--leader-elect=false --secure-port 0)
  spawn containerd --config containerd.toml
  wait_until kubectl get --raw /readyz
  spawn kube-scheduler "${login[@]}" "${alone[@]}"
  spawn kube-controller-manager "${login[@]}" "${alone[@]}" \
    --root-ca-file ca.crt --service-account-private-key-file tokens.key \
    --flex-volume-plugin-dir /var/lib/kubelet/volume-plugins
  spawn kubelet "${login[@]}" --node-ip "$NODE_IP" --config kubelet.yaml
  spawn kube-proxy "${login[@]}" --cluster-cidr "$pod_network" --proxy-mode nftables \
    --oom-score-adj 0 --conntrack-max-per-core 0
  spawn coredns -conf Corefile
}

# The first process of the PID namespace. Killing it takes everything inside with it.
init() {
  local host_pid
  (($$ == 1)) || usage
  read -r host_pid _ </proc/self/stat # before /proc is replaced
  isolate_files
  create_network
  echo "$host_pid" >pid
  start_api
  [[ $1 == --api-only ]] || start_node
  wait
}

keep_logs() {
  mkdir -p "$1"
  cp -r "$CLUSTER_DIR/log/." "$1"
  [[ ! -d $CLUSTER_DIR/var/log/pods ]] || cp -r "$CLUSTER_DIR/var/log/pods" "$1"
  echo "cluster.sh: the cluster's logs are in $1" >&2
}

down() {
  local pid group
  (($# == 0)) || [[ $# == 2 && $1 == --keep-logs ]] || usage
  [[ -e $CLUSTER_DIR ]] || return 0
  [[ -f $CLUSTER_DIR/cgroups ]] || fail "$CLUSTER_DIR holds no cluster, so it was left alone"
  if pid=$(find_init); then kill -KILL "$pid"; fi
  if (($# > 0)); then keep_logs "$2" || true; fi
  # A cgroup can be removed only once its processes are gone, so this also waits for them.
  while read -r _ group; do
    [[ ! -d $group ]] || wait_until find "$group" -depth -type d -delete
  done <"$CLUSTER_DIR/cgroups"
  [[ ! -e /run/netns/$cluster_id ]] || ip netns delete "$cluster_id"
  rm -rf --one-file-system "$CLUSTER_DIR"
}

case ${1-}:$# in
  up:[12]) up "${@:2}" ;;
  exec:1) usage ;;
  exec:*) enter "${@:2}" ;;
  load:2) load_image "$2" ;;
  down:*) down "${@:2}" ;;
  _init:2) init "$2" ;;
  *) usage ;;
esac
