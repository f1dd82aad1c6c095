#include "daemon/ports/xdp/xdp_socket.hpp"

#include <sys/mman.h>
#include <sys/socket.h>
#include <xdp/xsk.h>

#include <algorithm>
#include <cassert>
#include <system_error>
#include <utility>

namespace braid::ports {
namespace {

constexpr std::uint32_t send_buffers = 256;

/// The kernel is late in telling how far it has read a ring, so one that we fill has twice the places.
constexpr std::uint32_t slack = 2;

/// The kernel takes this many frames for each call.
constexpr std::size_t frames_per_kick = 32;

void check(int result, const char* what) {
    if (result < 0) throw std::system_error{-result, std::generic_category(), what};
}

/// Pages of its own, since the kernel may hold on to them for a moment after we have let go.
class Pages {
public:
    explicit Pages(std::size_t bytes)
        : start_(::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
          bytes_(bytes) {
        check(start_ == MAP_FAILED ? -errno : 0, "cannot make packet buffers");
    }
    Pages(const Pages&) = delete;
    Pages& operator=(const Pages&) = delete;
    ~Pages() { ::munmap(start_, bytes_); }

    [[nodiscard]] std::byte* at(std::uint64_t offset) const {
        return static_cast<std::byte*>(start_) + offset;
    }

private:
    void* start_;
    std::size_t bytes_;
};

}  // namespace

struct XdpSocket::Rings {
    explicit Rings(std::size_t bytes) : buffers(bytes) {}

    Pages buffers;
    xsk_ring_prod to_fill{};
    xsk_ring_cons received{};
    xsk_ring_prod to_send{};
    xsk_ring_cons sent{};
    std::unique_ptr<xsk_umem, int (*)(xsk_umem*)> registration{nullptr, ::xsk_umem__delete};
    std::unique_ptr<xsk_socket, void (*)(xsk_socket*)> socket{nullptr, ::xsk_socket__delete};
};

std::size_t XdpSocket::Shape::bytes() const {
    return (receive_buffers + send_buffers) * buffer_bytes;
}

std::size_t XdpSocket::buffer_bytes_for(std::size_t mtu) {
    constexpr std::size_t half = max_buffer_bytes / 2;
    return kernel_headroom_bytes + ethernet_header_bytes + mtu <= half ? half : max_buffer_bytes;
}

XdpSocket::XdpSocket(const std::string& interface, std::uint32_t queue, const Shape& shape)
    : rings_(std::make_unique<Rings>(shape.bytes())) {
    const xsk_umem_config buffers{.fill_size = slack * shape.receive_buffers,
                                  .comp_size = send_buffers,
                                  .frame_size = static_cast<std::uint32_t>(shape.buffer_bytes)};
    xsk_umem* registration = nullptr;
    check(::xsk_umem__create(&registration, rings_->buffers.at(0), shape.bytes(), &rings_->to_fill,
                             &rings_->sent, &buffers),
          "cannot open an XDP socket");
    rings_->registration.reset(registration);

    xsk_socket_config settings{};
    settings.rx_size = shape.receive_buffers;
    settings.tx_size = slack * send_buffers;
    settings.libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD;
    settings.bind_flags = XDP_COPY;
    xsk_socket* socket = nullptr;
    check(::xsk_socket__create(&socket, interface.c_str(), queue, registration, &rings_->received,
                               &rings_->to_send, &settings),
          "cannot bind an XDP socket to the interface's queue");
    rings_->socket.reset(socket);

    for (std::size_t buffer = 0; buffer < shape.receive_buffers + send_buffers; ++buffer) {
        (buffer < send_buffers ? free_to_send_ : to_give_back_).push_back(buffer * shape.buffer_bytes);
    }
    give_back_buffers();
}

XdpSocket::~XdpSocket() = default;

void XdpSocket::give_back_buffers() {
    const auto count = static_cast<std::uint32_t>(to_give_back_.size());
    std::uint32_t place = 0;
    if (count == 0 || ::xsk_ring_prod__reserve(&rings_->to_fill, count, &place) == 0) return;
    for (const std::uint64_t buffer : to_give_back_)
        *::xsk_ring_prod__fill_addr(&rings_->to_fill, place++) = buffer;
    ::xsk_ring_prod__submit(&rings_->to_fill, count);
    to_give_back_.clear();
}

std::size_t XdpSocket::receive(std::span<Frame> frames) {
    give_back_buffers();
    std::uint32_t place = 0;
    const std::uint32_t count =
        ::xsk_ring_cons__peek(&rings_->received, static_cast<std::uint32_t>(frames.size()), &place);
    if (count == 0) return 0;
    for (Frame& frame : frames.first(count)) {
        const xdp_desc& entry = *::xsk_ring_cons__rx_desc(&rings_->received, place++);
        frame = {rings_->buffers.at(entry.addr), entry.len};
        __builtin_prefetch(frame.data());
        to_give_back_.push_back(entry.addr);
    }
    ::xsk_ring_cons__release(&rings_->received, count);
    return count;
}

void XdpSocket::advance() {
    if (needs_kick_) kick();
    std::uint32_t place = 0;
    const std::uint32_t count = ::xsk_ring_cons__peek(&rings_->sent, send_buffers, &place);
    if (count == 0) return;
    for (std::uint32_t index = 0; index < count; ++index) {
        free_to_send_.push_back(*::xsk_ring_cons__comp_addr(&rings_->sent, place++));
    }
    ::xsk_ring_cons__release(&rings_->sent, count);
}

std::size_t XdpSocket::room() const {
    if (needs_kick_) return 0;
    return std::min<std::size_t>({engine::max_burst - appended_, free_to_send_.size(),
                                  ::xsk_prod_nb_free(&rings_->to_send, engine::max_burst)});
}

std::span<std::byte> XdpSocket::append(std::size_t frame_bytes) {
    std::uint32_t place = 0;
    [[maybe_unused]] const std::uint32_t reserved = ::xsk_ring_prod__reserve(&rings_->to_send, 1, &place);
    assert(reserved == 1 && !free_to_send_.empty());
    const std::uint64_t buffer = free_to_send_.back();
    free_to_send_.pop_back();
    *::xsk_ring_prod__tx_desc(&rings_->to_send, place) = {.addr = buffer,
                                                          .len = static_cast<std::uint32_t>(frame_bytes)};
    ++appended_;
    return {rings_->buffers.at(buffer), frame_bytes};
}

void XdpSocket::flush() {
    if (appended_ == 0) return;
    ::xsk_ring_prod__submit(&rings_->to_send, std::exchange(appended_, 0));
    kick();
}

// A call fails both when there is more to do and when the NIC is full, so the tries are counted.
void XdpSocket::kick() {
    needs_kick_ = true;
    for (std::size_t tries = 0; needs_kick_ && tries <= engine::max_burst / frames_per_kick; ++tries) {
        needs_kick_ = ::send(descriptor(), nullptr, 0, MSG_DONTWAIT) < 0;
    }
}

int XdpSocket::descriptor() const {
    return ::xsk_socket__fd(rings_->socket.get());
}

}  // namespace braid::ports
