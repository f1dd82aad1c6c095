#pragma once

#include <mutex>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "daemon/streams/services.hpp"
#include "ipc/descriptor.hpp"

namespace braid::clients {

/// How clients wake the workers. Each process has a socket, to which it writes the handles of streams
/// that need attention. Any thread may call.
class Doorbells {
public:
    /// One process's. It can ring only for the streams that were added to it.
    class Bell {
    public:
        /// Throws ipc::Failure.
        Bell(Doorbells& doorbells, ipc::Descriptor socket);
        Bell(const Bell&) = delete;
        Bell& operator=(const Bell&) = delete;
        ~Bell();

        void add(StreamHandle stream);
        void remove(StreamHandle stream);
        [[nodiscard]] bool has(StreamHandle stream) const;

    private:
        friend class Doorbells;

        void collect(std::vector<StreamHandle>& rung) const;

        Doorbells& doorbells_;
        ipc::Descriptor socket_;
        std::unordered_set<StreamHandle> streams_;
    };

    explicit Doorbells(engine::StreamService& service);

    [[nodiscard]] int descriptor() const { return epoll_.get(); }

    /// Has the engine notice each stream that rang. True if any did.
    bool poll();

private:
    engine::StreamService& service_;
    ipc::Descriptor epoll_;

    std::mutex mutex_;  ///< Guards `bells_` and their streams. Never held inside the engine.
    std::unordered_map<int, const Bell*> bells_;
};

}  // namespace braid::clients
