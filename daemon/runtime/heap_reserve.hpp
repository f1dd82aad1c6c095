#pragma once

#include "base/rate.hpp"

namespace braid::runtime {

/// Keeps a failed allocation from ending the daemon. The engine allocates under its lock, where it cannot
/// unwind, and gRPC aborts. So some heap is held back, and the first malloc() to fail, on any thread and in
/// any library, frees it and succeeds after all. Requests are then refused (see os::short_of_memory), which
/// leaves the rest of it to the streams that exist.
///
/// The main thread makes the only one, before any other thread.
class HeapReserve {
public:
    /// Its pages are not touched, so it takes address space rather than memory.
    static constexpr Bytes bytes = 16 * mebibyte;

    HeapReserve();

    /// Takes the reserve again if it was freed and there is room, and logs both. To be called regularly.
    void refill();

private:
    bool shortage_logged_ = false;
};

}  // namespace braid::runtime
