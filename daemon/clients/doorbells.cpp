#include "daemon/clients/doorbells.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <span>

#include "ipc/failure.hpp"
#include "ipc/messages.hpp"

namespace braid::clients {

Doorbells::Bell::Bell(Doorbells& doorbells, ipc::Descriptor socket)
    : doorbells_(doorbells), socket_(std::move(socket)) {
    const std::lock_guard lock(doorbells_.mutex_);
    doorbells_.bells_.emplace(socket_.get(), this);
    epoll_event event{.events = EPOLLIN, .data = {.fd = socket_.get()}};
    if (::epoll_ctl(doorbells_.descriptor(), EPOLL_CTL_ADD, socket_.get(), &event) != 0) {
        doorbells_.bells_.erase(socket_.get());
        throw ipc::Failure::of_system_call("braidd cannot watch a doorbell");
    }
}

Doorbells::Bell::~Bell() {
    const std::lock_guard lock(doorbells_.mutex_);
    ::epoll_ctl(doorbells_.descriptor(), EPOLL_CTL_DEL, socket_.get(), nullptr);
    doorbells_.bells_.erase(socket_.get());
}

void Doorbells::Bell::add(StreamHandle stream) {
    const std::lock_guard lock(doorbells_.mutex_);
    streams_.insert(stream);
}

bool Doorbells::Bell::has(StreamHandle stream) const {
    const std::lock_guard lock(doorbells_.mutex_);
    return streams_.contains(stream);
}

void Doorbells::Bell::remove(StreamHandle stream) {
    const std::lock_guard lock(doorbells_.mutex_);
    streams_.erase(stream);
}

void Doorbells::Bell::collect(std::vector<StreamHandle>& rung) const {
    std::array<StreamHandle, 8 * ipc::crowded_doorbell_rings> rings;
    const ssize_t bytes = ::recv(socket_.get(), rings.data(), sizeof rings, MSG_DONTWAIT);
    if (bytes < 0 && errno == EAGAIN) return;
    if (bytes <= 0) {
        // A closed socket stays readable, and would keep the workers awake.
        ::epoll_ctl(doorbells_.descriptor(), EPOLL_CTL_DEL, socket_.get(), nullptr);
        return;
    }

    const std::size_t count = static_cast<std::size_t>(bytes) / sizeof(StreamHandle);
    if (count >= ipc::crowded_doorbell_rings) {
        rung.insert(rung.end(), streams_.begin(), streams_.end());
        return;
    }
    for (const StreamHandle stream : std::span(rings).first(count)) {
        if (streams_.contains(stream)) rung.push_back(stream);
    }
}

Doorbells::Doorbells(engine::StreamService& service)
    : service_(service), epoll_(::epoll_create1(EPOLL_CLOEXEC)) {
    if (!epoll_) throw ipc::Failure::of_system_call("braidd cannot make an epoll descriptor");
}

bool Doorbells::poll() {
    std::array<epoll_event, 32> events;
    const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), 0);
    if (count <= 0) return false;

    thread_local std::vector<StreamHandle> rung;  // Keeps its capacity, so a ring allocates nothing.
    rung.clear();
    {
        const std::lock_guard lock(mutex_);
        for (const epoll_event& event : std::span(events).first(count)) {
            const auto found = bells_.find(int{event.data.fd});
            if (found != bells_.end()) found->second->collect(rung);
        }
    }
    for (const StreamHandle stream : rung) service_.notice(stream);
    return !rung.empty();
}

}  // namespace braid::clients
