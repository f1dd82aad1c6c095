#include "cli/cp/admission.hpp"

#include <sys/eventfd.h>
#include <sys/random.h>

#include <atomic>
#include <thread>

#include "collectives/handout/receiver.hpp"
#include "ipc/descriptor.hpp"
#include "libclient/aids/host_to_dial.hpp"

namespace braid::cp {
namespace {

using collectives::HandoutReceiver;

constexpr int max_callers = 64;
/// How long a caller waits behind one that stalls.
constexpr int backlog_interval_ms = 20;

std::string random_ticket() {
    std::string ticket(ticket_bytes, '\0');
    if (::getentropy(ticket.data(), ticket.size()) != 0) {
        throw ipc::Failure::of_system_call("cannot make a ticket");
    }
    return ticket;
}

/// Its time does not depend on how much of a guess is right.
bool shows_ticket(HandoutReceiver& caller, const std::string& ticket) {
    const auto announced = caller.next();
    if (!announced || announced->size % ticket_bytes != 0 || announced->size > max_hosts * ticket_bytes) {
        return false;
    }
    std::string shown(announced->size, '\0');
    caller.receive(std::as_writable_bytes(std::span(shown)));
    bool found = false;
    for (std::size_t start = 0; start < shown.size(); start += ticket_bytes) {
        int difference = 0;
        for (std::size_t place = 0; place < ticket_bytes; ++place)
            difference |= shown[start + place] ^ ticket[place];
        found |= difference == 0;
    }
    return found;
}

}  // namespace

struct Admission::Shared {
    /// Runs on a thread of its own.
    void hear_caller() {
        try {
            auto caller = std::make_unique<HandoutReceiver>(listener.get(), nullptr);
            if (shows_ticket(*caller, station.ticket)) {
                const std::lock_guard lock(mutex);
                if (!sender) sender = std::move(caller);
                ::eventfd_write(admitted.get(), 1);
            }
        } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a stranger's failure is not ours
        }
        --callers;
    }

    Listener listener{0};
    Station station;
    ipc::Descriptor admitted{::eventfd(0, EFD_CLOEXEC)};
    std::atomic<int> callers = 0;
    std::mutex mutex;
    std::unique_ptr<HandoutReceiver> sender;
};

Admission::Admission() : shared_(std::make_shared<Shared>()) {
    if (!shared_->admitted) throw ipc::Failure::of_system_call("cannot wait for the sender");
    const auto here = query();
    shared_->station = {cabling_of(*here), aids::first_address(*here), shared_->listener.service(),
                        random_ticket()};
}

Admission::~Admission() {
    braid_shutdown(shared_->listener.get());
}

const Station& Admission::station() const {
    return shared_->station;
}

std::unique_ptr<HandoutReceiver> Admission::await_sender(int other) {
    // The listener stays readable until the thread just started has accepted, so it gets a rest after each.
    for (bool resting = false;;) {
        std::array awaited{pollfd{.fd = shared_->admitted.get(), .events = POLLIN},
                           pollfd{.fd = other, .events = POLLIN},
                           pollfd{.fd = resting ? -1 : shared_->listener.fd(), .events = POLLIN}};
        ::poll(awaited.data(), awaited.size(), resting ? backlog_interval_ms : -1);
        const auto& [admitted, order, listener] = awaited;
        if (admitted.revents != 0) {
            const std::lock_guard lock(shared_->mutex);
            return std::move(shared_->sender);
        }
        if (order.revents != 0) return nullptr;
        if ((listener.revents & POLLHUP) != 0) throw std::runtime_error("its braidd has stopped");
        resting = listener.revents != 0;
        if (!resting || shared_->callers >= max_callers) continue;
        ++shared_->callers;
        std::thread([shared = shared_] { shared->hear_caller(); }).detach();
    }
}

}  // namespace braid::cp
