#pragma once

#include <memory>
#include <string>

#include "daemon/control/operations.hpp"

namespace braid::control {

/// Serves /metrics over HTTP, from threads of its own, for as long as it lives. Only a scrape takes a status.
class MetricsServer {
public:
    /// `address_and_port` is such as "127.0.0.1:9464". `operations` must outlive the server.
    /// Throws std::runtime_error if it cannot listen there.
    MetricsServer(const std::string& address_and_port, Operations& operations);
    MetricsServer(const MetricsServer&) = delete;
    MetricsServer& operator=(const MetricsServer&) = delete;
    ~MetricsServer();

private:
    class Implementation;
    std::unique_ptr<Implementation> implementation_;
};

}  // namespace braid::control
