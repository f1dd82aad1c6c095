#include "collectives/meeting.hpp"

#include <list>
#include <sstream>
#include <thread>

#include "collectives/token.hpp"
#include "libclient/aids/host_to_dial.hpp"

namespace braid::collectives {
namespace {

using namespace std::chrono_literals;

/// Changes with the messages, and with any schedule: ranks must cut tensors alike.
constexpr std::string_view address_scheme = "braid-group-2";

/// Daemons that were started with the job may not have found each other yet.
constexpr auto discovery_time = 5s;
/// A rank that has been and gone may still have its hello on the way.
constexpr auto last_words_time = 2s;
/// Longer than streams outlast an outage, by default.
constexpr auto outage_time = 60s;
constexpr std::chrono::milliseconds look_every = 100ms;

struct Hello {
    std::uint64_t token = 0;  ///< The receiver's.
    Rank rank = 0;
    std::int32_t ranks = 0;
};

}  // namespace

std::string Address::to_string() const {
    return std::string(address_scheme) + ' ' + std::to_string(token) + ' ' + std::to_string(service) + ' ' +
           (ip.empty() ? "-" : ip) + ' ' + host;
}

Address Address::parse(std::string_view text, Rank whose) {
    std::istringstream words{std::string(text)};
    words.imbue(std::locale::classic());
    std::string scheme;
    Address address;
    words >> scheme >> address.token >> address.service >> address.ip >> std::ws;
    if (address.ip == "-") address.ip.clear();
    if (std::getline(words, address.host) && scheme == address_scheme) return address;

    const std::string rank = "rank " + std::to_string(whose);
    if (scheme != address_scheme && scheme.starts_with(address_scheme.substr(0, address_scheme.rfind('-')))) {
        throw ipc::Failure(EPROTO,
                           rank + " has another version of Braid's collectives: give all ranks the same");
    }
    throw ipc::Failure(EINVAL, "the address of " + rank + " is not one from braid_group_address");
}

Meeting::Meeting(Place place, const braid_options* options)
    : place_(place), choices_(options), listener_(0, stream_options()) {
    const auto here = query(choices_.options());
    address_ = {random_token(), listener_.service(), aids::first_address(*here), here->name};
}

Options Meeting::stream_options() const {
    Options options = choices_.options();
    options.send_ring_bytes = options.recv_ring_bytes = ring_bytes_for(place_.ranks);
    return options;
}

Mesh Meeting::join(std::span<const Address> addresses, const Patience& patience,
                   const std::function<void()>& check_abort) {
    if (addresses[place_.rank].token != address_.token) {
        throw ipc::Failure(EINVAL,
                           "the address of rank " + std::to_string(place_.rank) +
                               " is not this process's: two have that rank, or the list is out of order");
    }
    Mesh mesh{.place = place_,
              .pipeline = pipeline_for(place_.ranks),
              .choices = choices_,
              .addresses = {addresses.begin(), addresses.end()},
              .listener = std::move(listener_)};

    Links outgoing = connect_all(mesh, addresses, patience);
    for (auto& [rank, accepted] : accept_all(mesh, outgoing, patience, check_abort)) {
        Link& connected = outgoing.at(rank);
        Link& from_lower_rank = place_.rank < rank ? connected : accepted;
        Link& from_higher_rank = place_.rank < rank ? accepted : connected;
        mesh.peers.emplace(rank, Peer{std::move(from_lower_rank), std::move(from_higher_rank)});
    }
    return mesh;
}

/// Tries all before it gives up, since a rank that refuses may itself have given up on the one at fault.
Meeting::Links Meeting::connect_all(const Mesh& mesh, std::span<const Address> addresses,
                                    const Patience& patience) {
    Links links;
    for (const auto give_up = Clock::now() + discovery_time;; std::this_thread::sleep_for(look_every)) {
        const auto here = query(choices_.options());
        std::vector<Rank> failed;
        std::optional<Error> cause;
        for (Rank rank = 0; rank < place_.ranks; ++rank) {
            if (rank == place_.rank || links.contains(rank)) continue;
            const Address& address = addresses[rank];
            try {
                const std::string host = aids::host_to_dial(*here, address.host, address.ip);
                Link link(Stream::connect(host, address.service, stream_options()));
                // The ring is empty, so this fails only if the stream has, which the wait for its rank shows.
                link.try_send(Topic::hello, bytes_of(Hello{address.token, place_.rank, place_.ranks}));
                links.emplace(rank, std::move(link));
            } catch (const Error& error) {
                failed.push_back(rank);
                if (!cause || cause->code() == ECONNREFUSED) cause = error;
                if (error.code() == ETIMEDOUT) break;  // Each further one could take as long.
            }
        }
        if (!cause) return links;
        const auto now = Clock::now();
        if (cause->code() == EHOSTUNREACH && now < give_up && !patience.has_run_out(now)) continue;
        throw ipc::Failure(cause->code(),
                           mesh.own_name() + " cannot reach " + mesh.names(failed) + ": " + cause->what());
    }
}

std::optional<Rank> Meeting::identify(const Arrival& arrival) const {
    if (arrival.topic != Topic::hello || arrival.body.size() < sizeof(Hello)) return std::nullopt;
    const auto hello = arrival.as<Hello>();
    if (hello.token != address_.token) return std::nullopt;
    if (hello.ranks != place_.ranks || hello.rank < 0 || hello.rank >= place_.ranks ||
        hello.rank == place_.rank) {
        throw ipc::Failure(EINVAL, "rank " + std::to_string(hello.rank) + " of " +
                                       std::to_string(hello.ranks) + " does not fit with rank " +
                                       std::to_string(place_.rank) + " of " + std::to_string(place_.ranks) +
                                       ": give all ranks the same size");
    }
    return hello.rank;
}

Meeting::Links Meeting::accept_all(Mesh& mesh, Links& outgoing, const Patience& patience,
                                   const std::function<void()>& check_abort) {
    Links known;
    std::list<Link> strangers;
    std::map<Rank, Clock::time_point> overdue_since;
    for (;;) {
        while (std::optional<Stream> stream = mesh.listener.try_accept())
            strangers.emplace_back(std::move(*stream));
        strangers.remove_if([&](Link& link) {
            const std::optional<Arrival> arrival = link.peek();
            if (!arrival) return link.drained();
            if (const std::optional<Rank> rank = identify(*arrival)) {
                link.release();
                known.try_emplace(*rank, std::move(link));
            } else if (arrival->topic == Topic::hello) {
                // A rank that has finished joining may already be opening its fan.
                mesh.unnamed.push_back(std::move(link));
            }
            return true;
        });

        const auto now = Clock::now();
        std::vector<Rank> missing;
        std::vector<Rank> gone;
        bool give_up = false;
        std::vector<Link*> watched;
        for (auto& [rank, link] : outgoing) {
            if (known.contains(rank)) continue;
            missing.push_back(rank);
            watched.push_back(&link);
            if (!link.peek() && !link.drained()) continue;
            // It has finished joining, or gone. Either way its hello is on the way, or will never come.
            gone.push_back(rank);
            const auto waited = now - overdue_since.try_emplace(rank, now).first->second;
            give_up = give_up || waited >= (link.drained() ? last_words_time : outage_time);
        }
        if (give_up)
            throw ipc::Failure(ECONNRESET, mesh.names(gone) + " went away while the group was forming");
        if (missing.empty()) {
            mesh.unnamed.splice(mesh.unnamed.end(), strangers);
            return known;
        }
        check_abort();
        if (patience.has_run_out(now)) {
            throw ipc::Failure(ETIMEDOUT,
                               mesh.names(missing) + " did not join the group in " + patience.to_string());
        }
        for (Link& link : strangers) watched.push_back(&link);
        poll_links(watched, mesh.listener.fd(), look_every.count());
    }
}

}  // namespace braid::collectives
