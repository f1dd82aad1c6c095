#include "daemon/engine/engine.hpp"

#include "daemon/engine/lane.hpp"
#include "daemon/engine/loopback_port.hpp"
#include "daemon/engine/report.hpp"

namespace braid::engine {
namespace {

template <class Action>
auto locked(Core& core, const Action& action) {
    Effects effects;
    const Core::Access access(core, effects);
    return action();
}

template <class Action>
void with_stream(Core& core, StreamHandle handle, const Action& action) {
    locked(core, [&] {
        if (StreamEntry* entry = core.streams().find(handle)) {
            action(*entry);
            core.streams().touch(*entry);
        }
    });
}

}  // namespace

static_assert(max_queues == wire::max_lanes_per_port);

Engine::Engine(Settings settings, std::span<Port* const> ports, Surroundings& surroundings, Instant now)
    : loopback_(std::make_unique<LoopbackPort>()) {
    assert(ports.size() <= wire::max_lanes);
    core_ = std::make_unique<Core>(std::move(settings), ports.size(), surroundings);
    for (std::size_t index = 0; index <= ports.size(); ++index) {
        lanes_.push_back(std::make_unique<Lane>(*core_, index < ports.size() ? *ports[index] : *loopback_,
                                                static_cast<LaneIndex>(index), now));
    }
    while (workers_.size() < lanes_.size()) workers_.emplace_back(*core_, workers_.size(), lanes_);
}

Engine::~Engine() = default;

Worker& Engine::worker(std::size_t index) {
    return workers_.at(index);
}

void Engine::set_rules(sched::Rules rules) {
    locked(*core_, [&] { core_->streams().fairness().set_rules(std::move(rules), core_->now()); });
}

void Engine::set_cores(sched::CoreRange range) {
    locked(*core_, [&] { core_->crew().set_range(range); });
}

void Engine::replace_keys(const std::vector<Secret>& keys) {
    locked(*core_, [&] {
        core_->directory().replace_keys(keys);
        core_->membership().withdraw_invitations();
    });
}

void Engine::with_membership(const std::function<void(membership::Membership&)>& action) {
    locked(*core_, [&] { action(core_->membership()); });
}

void Engine::stop() {
    locked(*core_, [&] { core_->stop(); });
}

std::vector<Undelivered> Engine::undelivered() {
    return locked(*core_, [&] { return core_->streams().find_undelivered(); });
}

StreamHandle Engine::connect(std::string_view host, Service service, const ApplicationId& application,
                             std::shared_ptr<transport::StreamEnd> end) {
    return locked(*core_, [&] { return core_->connect(host, service, application, std::move(end)); });
}

StreamHandle Engine::open_fan(const FanSetup& setup, const ApplicationId& application,
                              std::shared_ptr<transport::StreamEnd> end) {
    return locked(*core_, [&] { return core_->open_fan(setup, application, std::move(end)); });
}

StreamHandle Engine::connect_branch(StreamHandle fan, std::string_view host, Service service,
                                    std::shared_ptr<transport::StreamEnd> end) {
    return locked(*core_, [&] { return core_->connect_branch(fan, host, service, std::move(end)); });
}

void Engine::accept(StreamHandle stream, const ApplicationId& application,
                    std::shared_ptr<transport::StreamEnd> end) {
    with_stream(*core_, stream,
                [&](StreamEntry& entry) { core_->streams().attach(entry, application, std::move(end)); });
    if (!end) return;
    ipc::StreamHeader& header = *end->memory().header;
    header.daemon_flags.store(ipc::daemon_flag::open);
    header.error.store(ipc::StreamError::reset);
    end->wake_reader();
    end->wake_writer();
}

void Engine::refuse(StreamHandle stream, ipc::StreamError reason) {
    with_stream(*core_, stream, [&](StreamEntry& entry) { entry.stream.fail(reason, reason); });
}

void Engine::notice(StreamHandle stream) {
    with_stream(*core_, stream, [&](StreamEntry& entry) { core_->streams().notice(entry); });
}

void Engine::on_pages_freed(StreamHandle stream, transport::Ring ring) {
    with_stream(*core_, stream, [&](StreamEntry& entry) {
        entry.stream.on_pages_freed(ring);
        core_->streams().notice(entry);
    });
}

void Engine::log_refusal(std::string text) {
    locked(*core_, [&] { core_->streams().log_refusal(std::move(text)); });
}

void Engine::log_loss(std::string text) {
    locked(*core_, [&] { core_->streams().log_loss(std::move(text)); });
}

void Engine::release(StreamHandle stream) {
    with_stream(*core_, stream, [&](StreamEntry& entry) { core_->streams().release(entry); });
}

HostStatus Engine::status() const {
    return locked(*core_, [&] { return report_status(*core_); });
}

bool Engine::set_drained(std::string_view device, bool drained) {
    return locked(*core_, [&] { return core_->set_drained(device, drained); });
}

}  // namespace braid::engine
