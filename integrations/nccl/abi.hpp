// NCCL's net plugin interface, versions 8 and 11. NCCL installs no header for it, so it is declared here,
// under our own names. The order of members is that of src/include/plugin/net/ in NCCL's source.
#pragma once

#include <cstddef>
#include <cstdint>

namespace braid::nccl {

enum class Result : int {
    success = 0,
    system_error = 2,
    internal_error = 3,
    invalid_argument = 4,
    invalid_usage = 5,
};

enum class LogLevel : int { warn = 2, info = 3 };
using Logger = void (*)(LogLevel level, unsigned long subsystems, const char* file, int line,
                        const char* format, ...);
constexpr unsigned long init_and_net_subsystems = 0x1 | 0x10;
constexpr unsigned long all_subsystems = ~0UL;

constexpr std::size_t handle_bytes = 128;
constexpr std::size_t max_open_requests = 32;
constexpr int host_memory = 0x1;
constexpr int no_device_offload = 0;

struct PropertiesV8 {
    const char* name;
    const char* pci_path;
    std::uint64_t guid;
    int memory_kinds;
    int registration_is_global;
    int megabits_per_second;
    int port;
    float latency_us;
    int max_comms;
    int max_grouped_receives;
    int offload_kind;
    int offload_version;
};

struct PropertiesV11 {
    const char* name;
    const char* pci_path;
    std::uint64_t guid;
    int memory_kinds;
    int registration_is_global;
    int force_flush;
    int megabits_per_second;
    int port;
    float latency_us;
    int max_comms;
    int max_grouped_receives;
    int offload_kind;
    int offload_version;
    int physical_device_count;
    int physical_devices[4];
    std::size_t max_message_bytes;
    std::size_t max_collective_bytes;
    int max_multi_request_size;
};

struct NetV8 {
    const char* name;
    Result (*init)(Logger logger);
    Result (*devices)(int* count);
    Result (*get_properties)(int device, PropertiesV8* properties);
    Result (*listen)(int device, void* handle, void** listener);
    Result (*connect)(int device, void* handle, void** comm, void** offload);
    Result (*accept)(void* listener, void** comm, void** offload);
    Result (*register_memory)(void* comm, void* data, std::size_t size, int kind, void** region);
    Result (*register_dma_buffer)(void* comm, void* data, std::size_t size, int kind, std::uint64_t offset,
                                  int descriptor, void** region);
    Result (*deregister_memory)(void* comm, void* region);
    Result (*isend)(void* comm, void* data, int size, int tag, void* region, void** request);
    Result (*irecv)(void* comm, int count, void** data, int* sizes, int* tags, void** regions,
                    void** request);
    Result (*iflush)(void* comm, int count, void** data, int* sizes, void** regions, void** request);
    Result (*test)(void* request, int* done, int* sizes);
    Result (*close_send)(void* comm);
    Result (*close_recv)(void* comm);
    Result (*close_listen)(void* listener);
    Result (*get_device_region)(void* comm, void* region, void** device_region);
    Result (*irecv_consumed)(void* comm, int count, void* request);
};

struct NetV11 {
    const char* name;
    Result (*init)(void** context, std::uint64_t communicator, void* config, Logger logger, void* profiler);
    Result (*devices)(int* count);
    Result (*get_properties)(int device, PropertiesV11* properties);
    Result (*listen)(void* context, int device, void* handle, void** listener);
    Result (*connect)(void* context, int device, void* handle, void** comm, void** offload);
    Result (*accept)(void* listener, void** comm, void** offload);
    Result (*register_memory)(void* comm, void* data, std::size_t size, int kind, void** region);
    Result (*register_dma_buffer)(void* comm, void* data, std::size_t size, int kind, std::uint64_t offset,
                                  int descriptor, void** region);
    Result (*deregister_memory)(void* comm, void* region);
    Result (*isend)(void* comm, void* data, std::size_t size, int tag, void* region, void* profile,
                    void** request);
    Result (*irecv)(void* comm, int count, void** data, std::size_t* sizes, int* tags, void** regions,
                    void** profiles, void** request);
    Result (*iflush)(void* comm, int count, void** data, int* sizes, void** regions, void** request);
    Result (*test)(void* request, int* done, int* sizes);
    Result (*close_send)(void* comm);
    Result (*close_recv)(void* comm);
    Result (*close_listen)(void* listener);
    Result (*get_device_region)(void* comm, void* region, void** device_region);
    Result (*irecv_consumed)(void* comm, int count, void* request);
    Result (*make_virtual_device)(int* device, void* physical_devices);
    Result (*finalize)(void* context);
    Result (*set_attributes)(void* context, void* attributes);
};

// As NCCL's own declarations are laid out. It exists only for 64-bit machines.
static_assert(sizeof(PropertiesV8) == 64 && offsetof(PropertiesV8, memory_kinds) == 24 &&
              offsetof(PropertiesV8, megabits_per_second) == 32 && offsetof(PropertiesV8, max_comms) == 44 &&
              offsetof(PropertiesV8, offload_version) == 56);
static_assert(sizeof(PropertiesV11) == 112 && offsetof(PropertiesV11, memory_kinds) == 24 &&
              offsetof(PropertiesV11, megabits_per_second) == 36 &&
              offsetof(PropertiesV11, max_comms) == 48 &&
              offsetof(PropertiesV11, physical_device_count) == 64 &&
              offsetof(PropertiesV11, max_message_bytes) == 88 &&
              offsetof(PropertiesV11, max_multi_request_size) == 104);
static_assert(sizeof(NetV8) == 152 && offsetof(NetV8, listen) == 32 && offsetof(NetV8, isend) == 80 &&
              offsetof(NetV8, test) == 104 && offsetof(NetV8, close_listen) == 128);
static_assert(sizeof(NetV11) == 176 && offsetof(NetV11, listen) == 32 && offsetof(NetV11, isend) == 80 &&
              offsetof(NetV11, test) == 104 && offsetof(NetV11, close_listen) == 128 &&
              offsetof(NetV11, finalize) == 160);

}  // namespace braid::nccl
