// Lets a header name DPDK's types without DPDK's headers, which need its compiler flags.
#pragma once

struct rte_eth_dev_info;  // NOLINT(readability-identifier-naming)
struct rte_mbuf;          // NOLINT(readability-identifier-naming)
struct rte_mempool;       // NOLINT(readability-identifier-naming)
