#include "daemon/engine/engine.hpp"

#include "daemon/manager/manager.hpp"
#include "daemon/worker/lane.hpp"
#include "daemon/worker/loopback_port.hpp"
#include "daemon/worker/worker.hpp"

namespace braid::engine {

static_assert(max_queues == wire::max_lanes_per_port);

struct Engine::Parts {
    Parts(Settings settings, std::span<Port* const> ports, Surroundings& surroundings, Instant now)
        : channels(ports.size() + 1),
          pool(channels.size(), surroundings),
          multicast(~settings.seed, ports.size()),
          sets(channels.size(), surroundings, pool, settings.lock_clock),
          manager(std::move(settings), {sets, pool, multicast, channels, surroundings}, now),
 cluster_clock(manager.peers().id()) {}

    /// Takes no lock but that of the stream's set, so a worker may call it.
    template <class Action>
    void with_stream(StreamHandle handle, const Action& action) {
        Effects effects;
        StreamSets::Access access(sets, effects, sets.recent_time());
        if (StreamEntry* entry = access.to(handle)) {
            action(*entry);
            StreamSet::touch(*entry);
        }
    }

    LoopbackPort loopback;
    std::vector<LaneChannel> channels;
    WorkerPool pool;
    Multicast multicast;
    StreamSets sets;
    Manager manager;
    ClusterClock cluster_clock;
    std::vector<std::unique_ptr<Lane>> lanes;
    std::deque<Worker> workers;
};

Engine::Engine(Settings settings, std::span<Port* const> ports, Surroundings& surroundings, Instant now)
    : parts_(std::make_unique<Parts>(std::move(settings), ports, surroundings, now)) {
    assert(ports.size() <= wire::max_lanes);
    Parts& own = *parts_;
    const bool keyed = own.manager.peers().filter().keyed();
    const auto make_multicast = [&](LaneMulticast::Parts lane) {
        return own.multicast.for_lane(std::move(lane));
    };
    for (std::size_t index = 0; index <= ports.size(); ++index) {
        const bool loopback = index == ports.size();
        const Lane::Setup setup{.index = static_cast<LaneIndex>(index),
                                .keyed = keyed && !loopback,
                                .loopback = loopback,
                                .port = loopback ? own.loopback : *ports[index],
                                .channel = own.channels[index],
                                .sets = own.sets,
.cluster_clock = own.cluster_clock,
                                .surroundings = surroundings};
        own.lanes.push_back(std::make_unique<Lane>(setup, make_multicast, now));
    }
    while (own.workers.size() < own.lanes.size())
        own.workers.emplace_back(own.pool, own.sets, own.workers.size(), own.lanes);
    manage(now);
}

Engine::~Engine() = default;

std::size_t Engine::worker_count() const {
    return parts_->workers.size();
}

Worker& Engine::worker(std::size_t index) {
    return parts_->workers.at(index);
}

Instant Engine::manage(Instant now) {
    return Manager::Access(parts_->manager)->step(now);
}

void Engine::set_rules(sched::Rules rules) {
    const Manager::Access manager(parts_->manager);
    manager->fairness().set_rules(std::move(rules), manager->now());
}

void Engine::set_cores(sched::CoreRange range) {
    Manager::Access(parts_->manager)->cores().set_range(range);
}

void Engine::replace_keys(const std::vector<Secret>& keys) {
    const Manager::Access manager(parts_->manager);
    manager->peers().replace_keys(keys);
    manager->membership().withdraw_invitations();
}

void Engine::with_membership(const std::function<void(membership::Membership&)>& action) {
    action(Manager::Access(parts_->manager)->membership());
}

void Engine::stop() {
    Manager::Access(parts_->manager)->stop();
}

std::vector<Undelivered> Engine::undelivered() {
    std::vector<Undelivered> found;
    Effects effects;
    StreamSets::Access access(parts_->sets, effects, parts_->sets.recent_time());
    for (StreamSet& set : parts_->sets) {
        access.to(set).read_all_clients();
        access.settle();
        set.list_undelivered(found);
    }
    return found;
}

LockUsage Engine::lock_usage() const {
    return parts_->sets.lock_usage();
}

StreamHandle Engine::connect(std::string_view host, Service service, const ApplicationId& application,
                             std::shared_ptr<StreamEnd> end) {
    const Manager::Access manager(parts_->manager);
    return manager->dialler().connect(host, service, application, std::move(end), manager->now());
}

StreamHandle Engine::open_fan(const FanSetup& setup, const ApplicationId& application,
                              std::shared_ptr<StreamEnd> end) {
    const Manager::Access manager(parts_->manager);
    return manager->dialler().open_fan(setup, application, std::move(end), manager->now());
}

StreamHandle Engine::connect_branch(StreamHandle fan, std::string_view host, Service service,
                                    std::shared_ptr<StreamEnd> end) {
    const Manager::Access manager(parts_->manager);
    return manager->dialler().connect_branch(fan, host, service, std::move(end), manager->now());
}

void Engine::accept(StreamHandle stream, const ApplicationId& application, std::shared_ptr<StreamEnd> end) {
    {
        const Manager::Access manager(parts_->manager);
        parts_->with_stream(stream, [&](StreamEntry& entry) {
            entry.set->attach(entry, manager->fairness().admit_stream(application), std::move(end));
        });
    }
    if (!end) return;
    ipc::StreamHeader& header = *end->memory().header;
    header.daemon_flags.store(ipc::daemon_flag::open);
    header.error.store(ipc::StreamError::reset);
    end->wake_reader();
    end->wake_writer();
}

void Engine::refuse(StreamHandle stream, ipc::StreamError reason) {
    parts_->with_stream(stream, [&](StreamEntry& entry) { entry.stream.fail(reason, reason); });
}

void Engine::notice(StreamHandle stream) {
    parts_->with_stream(stream, [&](StreamEntry& entry) { entry.set->notice(entry); });
}

void Engine::on_pages_freed(StreamHandle stream, Ring ring) {
    parts_->with_stream(stream, [&](StreamEntry& entry) {
        entry.stream.on_pages_freed(ring);
        entry.set->notice(entry);
    });
}

void Engine::release(StreamHandle stream) {
    parts_->with_stream(stream, [&](StreamEntry& entry) { entry.set->release(entry); });
}

void Engine::log_refusal(std::string text) {
    const Manager::Access manager(parts_->manager);
    manager->log().add(EventLog::Topic::refusal, Severity::warning, std::move(text), manager->now());
}

void Engine::log_loss(std::string text) {
    const Manager::Access manager(parts_->manager);
    manager->log().add(EventLog::Topic::loss, Severity::warning, std::move(text), manager->now());
}

HostStatus Engine::status() const {
    return Manager::Access(parts_->manager)->status();
}

bool Engine::set_drained(std::string_view device, bool drained) {
    return Manager::Access(parts_->manager)->set_drained(device, drained);
}

}  // namespace braid::engine
