// braid-nccl-load: the benchmark's traffic through a net plugin, in 512 KiB messages with eight open.
//
//   braid-nccl-load PLUGIN HANDLE_FILE source --seconds S    connects, and sends as braid-load's source does
//   braid-nccl-load PLUGIN HANDLE_FILE sink                  listens, and reports as braid-load's sink does
#include <fstream>

#include "arguments.hpp"
#include "nccl_proxy.hpp"
#include "progress.hpp"

namespace braid::lab {
namespace {

void check(nccl::Result result) {
    if (result != nccl::Result::success) throw std::runtime_error("the plugin failed");
}

void source(const nccl::NetV11& net, void* context, const std::string& handle_file,
            std::chrono::seconds limit) {
    std::array<char, nccl::handle_bytes> handle{};
    if (!std::ifstream(handle_file).read(handle.data(), handle.size())) {
        throw std::runtime_error("there is no handle in " + handle_file);
    }
    void* comm = nullptr;
    while (comm == nullptr) check(net.connect(context, 0, handle.data(), &comm, nullptr));

    const auto end = Clock::now() + limit;
    check(NcclProxy(net, comm).send([&](std::span<std::byte> slot) {
        return Clock::now() < end ? std::optional(slot.size()) : std::nullopt;
    }));
    check(net.close_send(comm));
}

void sink(const nccl::NetV11& net, void* context, const std::string& handle_file) {
    std::array<char, nccl::handle_bytes> handle{};
    void* listener = nullptr;
    check(net.listen(context, 0, handle.data(), &listener));
    std::ofstream(handle_file).write(handle.data(), handle.size());
    std::cerr << "listening\n";
    void* comm = nullptr;
    while (comm == nullptr) check(net.accept(listener, &comm, nullptr));
    check(net.close_listen(listener));

    // Ends with an error when the source goes away.
    Progress progress;
    NcclProxy(net, comm).receive([&](std::span<const std::byte> message) {
        progress.add(message.size());
        return true;
    });
    progress.print();
    check(net.close_recv(comm));
}

void run(Arguments& arguments) {
    const NcclLibrary library(arguments.next(), "v11");
    const std::string handle_file = arguments.next();
    const std::string role = arguments.next();
    const std::chrono::seconds limit(arguments.number("--seconds", 30));
    arguments.finish();

    void* context = nullptr;
    check(library.net().init(&context, 0, nullptr, log_as_nccl, nullptr));
    if (role == "source") {
        source(library.net(), context, handle_file, limit);
    } else if (role == "sink") {
        sink(library.net(), context, handle_file);
    } else {
        throw std::invalid_argument("unknown role " + role);
    }
}

}  // namespace
}  // namespace braid::lab

int main(int argc, char** argv) {
    return braid::lab::run_program("braid-nccl-load", argc, argv, braid::lab::run);
}
