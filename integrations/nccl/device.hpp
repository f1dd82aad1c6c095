// The bond, as the one network device that NCCL sees.
#pragma once

namespace braid::nccl {

/// Asks the daemon about the bond. NCCL does this for each communicator; the first success is logged.
void open_device();

/// As of the latest `open_device`.
int device_megabits_per_second();

}  // namespace braid::nccl
