#include "daemon/control/control_client.hpp"

#include <fmt/core.h>
#include <grpcpp/create_channel_posix.h>

#include <stdexcept>

#include "daemon/control/control.grpc.pb.h"
#include "daemon/control/control_socket.hpp"
#include "daemon/control/status_message.hpp"

namespace braid::control {
namespace {

constexpr auto patience = 5s;

std::string explain(const grpc::Status& outcome, const std::filesystem::path& run_dir) {
    const std::string daemon = "the daemon in " + run_dir.string();
    switch (outcome.error_code()) {
        case grpc::StatusCode::PERMISSION_DENIED: return outcome.error_message();
        case grpc::StatusCode::DEADLINE_EXCEEDED:
            return fmt::format("{} did not answer within {} s: see whether braidd is stopped or stuck",
                               daemon, patience.count());
        case grpc::StatusCode::UNAVAILABLE:
            return daemon + " closed the connection: it has exited, or this user has too many open";
        case grpc::StatusCode::RESOURCE_EXHAUSTED: return daemon + " is busy with other requests: try again";
        case grpc::StatusCode::UNIMPLEMENTED:
            return daemon + " does not know this request: restart it to run the installed version";
        default: return fmt::format("a request to {} failed: {}", daemon, outcome.error_message());
    }
}

struct Call {
    Call() { context.set_deadline(std::chrono::system_clock::now() + patience); }

    grpc::ClientContext context;
};

}  // namespace

struct ControlClient::Connection {
    std::filesystem::path run_dir;
    std::unique_ptr<v1::Control::Stub> stub;
};

ControlClient::ControlClient(const std::filesystem::path& run_dir)
    : connection_(std::make_unique<Connection>()) {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);  // A large cluster's status has no natural bound.
    connection_->run_dir = run_dir;
    connection_->stub = v1::Control::NewStub(
        grpc::CreateCustomInsecureChannelFromFd("braidd", connect_to_control(run_dir).release(), arguments));
}

ControlClient::~ControlClient() = default;

engine::HostStatus ControlClient::status() {
    Call call;
    v1::HostStatus reply;
    const grpc::Status outcome = connection_->stub->GetStatus(&call.context, {}, &reply);
    if (!outcome.ok()) throw std::runtime_error(explain(outcome, connection_->run_dir));
    return from_message(reply);
}

bool ControlClient::set_drained(const std::string& device, bool drained) {
    v1::SetDrainedRequest request;
    request.set_device(device);
    request.set_drained(drained);
    Call call;
    v1::SetDrainedReply reply;
    const grpc::Status outcome = connection_->stub->SetDrained(&call.context, request, &reply);
    if (outcome.error_code() == grpc::StatusCode::NOT_FOUND) return false;
    if (outcome.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED) {
        throw std::runtime_error(explain(outcome, connection_->run_dir) + "; the change may yet take effect");
    }
    if (!outcome.ok()) throw std::runtime_error(explain(outcome, connection_->run_dir));
    return true;
}

}  // namespace braid::control
