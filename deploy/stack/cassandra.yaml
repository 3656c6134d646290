# One node. cassandra.py adds addresses, ports and security.
cluster_name: duecast
num_tokens: 1
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
endpoint_snitch: SimpleSnitch
dynamic_snitch: false
hinted_handoff_enabled: false
storage_compatibility_mode: NONE
paxos_variant: v2

# A write is on disk before it is acknowledged: the only node has no replica to recover it from.
commitlog_sync: batch
commitlog_total_space: 1024MiB

# An account is one row of a wide partition, so a read should decode little around it.
column_index_size: 4KiB

auto_snapshot: false
key_cache_size: 16MiB
counter_cache_size: 0MiB

# Sized for two shared cores, where a busy neighbour can hold a request up for seconds.
concurrent_reads: 8
concurrent_writes: 32
concurrent_compactors: 1
read_request_timeout: 10s
write_request_timeout: 10s
cas_contention_timeout: 5s
