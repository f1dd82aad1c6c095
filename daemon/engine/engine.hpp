#pragma once

#include <memory>
#include <span>
#include <vector>

#include "daemon/engine/services.hpp"
#include "daemon/engine/settings.hpp"
#include "daemon/engine/worker.hpp"

namespace braid::engine {

/// One host's whole protocol, with no I/O, clock or thread of its own.
class Engine final : public StreamService, public Management {
public:
    /// Makes a lane for each port, then the loopback lane, and as many workers as lanes. Each worker needs a
    /// thread;
    /// those with the lowest indices are active, and the others have no lanes and sleep.
    /// The ports and the surroundings must outlive the engine.
    Engine(Settings settings, std::span<Port* const> ports, Surroundings& surroundings, Instant now);
    ~Engine() override;

    [[nodiscard]] std::size_t worker_count() const { return workers_.size(); }
    Worker& worker(std::size_t index);

    /// Both take effect at once. No more workers are active than there are lanes.
    void set_rules(sched::Rules rules);
    void set_cores(sched::CoreRange range);

    /// Only for an engine that began with keys, and never to none. Streams go on, but for those of peers that
    /// show none of the new keys within the peer time-out.
    void replace_keys(const std::vector<Secret>& keys);

    /// Fails every stream with `daemon_stopped`, and has the workers' next steps tell the peers.
    void stop();
    /// True while a stream that its client has closed still has bytes to deliver.
    [[nodiscard]] bool draining() const;

    StreamHandle connect(std::string_view host, Service service, const ApplicationId& application,
                         std::shared_ptr<transport::StreamEnd> end) override;
    StreamHandle open_fan(const FanSetup& setup, const ApplicationId& application,
                          std::shared_ptr<transport::StreamEnd> end) override;
    StreamHandle connect_branch(StreamHandle fan, std::string_view host, Service service,
                                std::shared_ptr<transport::StreamEnd> end) override;
    void accept(StreamHandle stream, const ApplicationId& application,
                std::shared_ptr<transport::StreamEnd> end) override;
    void refuse(StreamHandle stream, ipc::StreamError reason) override;
    void notice(StreamHandle stream) override;
    void release(StreamHandle stream) override;

    [[nodiscard]] HostStatus status() const override;
    bool set_drained(std::string_view device, bool drained) override;

private:
    std::unique_ptr<Port> loopback_;
    std::unique_ptr<Core> core_;
    std::vector<std::unique_ptr<Lane>> lanes_;
    std::vector<Worker> workers_;
};

}  // namespace braid::engine
