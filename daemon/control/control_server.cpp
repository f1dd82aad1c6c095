#include "daemon/control/control_server.hpp"

#include <fmt/core.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include <stdexcept>

#include "daemon/control/change_message.hpp"
#include "daemon/control/control.grpc.pb.h"
#include "daemon/control/control_socket.hpp"
#include "daemon/control/status_message.hpp"

namespace braid::control {
namespace {

constexpr int max_request_bytes = 64 * 1024;
constexpr int max_threads_per_role = 32;

/// gRPC sends a message in a header of at most 8 KiB, where one byte can take three.
constexpr std::size_t max_failure_bytes = 2000;

grpc::Status failure(grpc::StatusCode code, const std::exception& cause) {
    return {code, std::string{cause.what()}.substr(0, max_failure_bytes)};
}

grpc::Status permission_denied() {
    return {grpc::StatusCode::PERMISSION_DENIED,
            fmt::format("permission denied: only root, the daemon's own user and the group {} may change "
                        "things; use sudo, or join that group",
                        admin_group)};
}

class ControlService final : public v1::Control::Service {
public:
    ControlService(Operations& operations, Role role) : operations_(operations), role_(role) {}

    grpc::Status GetStatus(grpc::ServerContext* /*context*/, const v1::GetStatusRequest* /*request*/,
                           v1::HostStatus* reply) override {
        *reply = to_message(operations_.status());
        return grpc::Status::OK;
    }

    grpc::Status SetDrained(grpc::ServerContext* /*context*/, const v1::SetDrainedRequest* request,
                            v1::SetDrainedReply* /*reply*/) override {
        bool found = true;
        const grpc::Status outcome =
            change([&] { found = operations_.set_drained(request->device(), request->drained()); });
        return found ? outcome : grpc::Status{grpc::StatusCode::NOT_FOUND, "there is no such port"};
    }

    grpc::Status SetRate(grpc::ServerContext* /*context*/, const v1::SetRateRequest* request,
                         v1::Rule* reply) override {
        return change([&] { *reply = to_message(operations_.set_rate(from_message(*request))); });
    }

    grpc::Status SetCores(grpc::ServerContext* /*context*/, const v1::SetCoresRequest* request,
                          v1::CoreRange* reply) override {
        return change([&] {
            const sched::CoreRange range =
                operations_.set_cores(request->has_min() ? std::optional(request->min()) : std::nullopt,
                                      request->has_max() ? std::optional(request->max()) : std::nullopt);
            reply->set_min(range.min);
            reply->set_max(range.max);
        });
    }

    grpc::Status Reload(grpc::ServerContext* /*context*/, const v1::ReloadRequest* /*request*/,
                        v1::ReloadReply* reply) override {
        return change([&] { *reply = to_message(operations_.reload()); });
    }

private:
    /// Every change goes through here, so that none can miss the check of the caller's rights.
    grpc::Status change(const std::function<void()>& apply) const {
        if (role_ != Role::admin) return permission_denied();
        try {
            apply();
            return grpc::Status::OK;
        } catch (const Refusal& refusal) {
            return failure(grpc::StatusCode::INVALID_ARGUMENT, refusal);
        } catch (const std::exception& error) {
            return failure(grpc::StatusCode::INTERNAL, error);
        }
    }

    Operations& operations_;
    Role role_;
};

/// A call cannot tell which connection it came by, so each role's connections go to a server of their own.
/// That also keeps readers from using up the threads that an admin needs.
class RoleServer {
public:
    RoleServer(Operations& operations, Role role) : service_(operations, role) {
        grpc::ServerBuilder builder;
        builder.RegisterService(&service_);
        builder.SetMaxReceiveMessageSize(max_request_bytes);
        builder.SetResourceQuota(grpc::ResourceQuota{}.SetMaxThreads(max_threads_per_role));
        builder.SetSyncServerOption(grpc::ServerBuilder::NUM_CQS, 1);
        builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 1);
        server_ = builder.BuildAndStart();
        if (!server_) throw std::runtime_error("cannot start the control service: gRPC has logged the cause");
    }

    /// With no grace, so that a silent client cannot hold up the daemon's exit.
    ~RoleServer() { server_->Shutdown(std::chrono::system_clock::now()); }

    void adopt(ipc::Descriptor connection) {
        grpc::AddInsecureChannelFromFd(server_.get(), connection.release());
    }

private:
    ControlService service_;
    std::unique_ptr<grpc::Server> server_;
};

}  // namespace

class ControlServer::Implementation {
public:
    Implementation(const std::filesystem::path& run_dir, Operations& operations)
        : readers_(operations, Role::reader),
          admins_(operations, Role::admin),
          listener_(run_dir, [this](ipc::Descriptor connection, Role role) {
              (role == Role::admin ? admins_ : readers_).adopt(std::move(connection));
          }) {}

private:
    RoleServer readers_;
    RoleServer admins_;
    ControlListener listener_;  ///< Last, so that it stops before the servers do.
};

ControlServer::ControlServer(const std::filesystem::path& run_dir, Operations& operations)
    : implementation_(std::make_unique<Implementation>(run_dir, operations)) {}

ControlServer::~ControlServer() = default;

}  // namespace braid::control
