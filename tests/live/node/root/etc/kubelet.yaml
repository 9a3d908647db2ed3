apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
clusterDNS: [10.77.0.2]
clusterDomain: cluster.local
# Only the suite's own network namespace reaches this node.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
# The kubelet cannot measure this root disk.
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
