#include "collectives/meeting.hpp"

#include <list>
#include <random>
#include <sstream>
#include <thread>

namespace braid::collectives {
namespace {

using namespace std::chrono_literals;

/// Changes with the messages, and with any schedule: ranks must cut tensors alike.
constexpr std::string_view address_scheme = "braid-group-1";

/// Daemons that were started with the job may not have found each other yet.
constexpr auto discovery_time = 5s;
/// A rank that has been and gone may still have its hello on the way.
constexpr auto last_words_time = 2s;
constexpr std::chrono::milliseconds look_every = 100ms;

struct Hello {
    std::uint64_t token = 0;  ///< The receiver's.
    Rank rank = 0;
    std::int32_t ranks = 0;
};

std::uint64_t random_token() {
    std::random_device device;
    return std::uniform_int_distribution<std::uint64_t>()(device);
}

}  // namespace

std::string Address::to_string() const {
    return std::string(address_scheme) + ' ' + std::to_string(token) + ' ' + std::to_string(service) + ' ' +
           host;
}

Address Address::parse(std::string_view text, Rank whose) {
    std::istringstream words{std::string(text)};
    words.imbue(std::locale::classic());
    std::string scheme;
    Address address;
    words >> scheme >> address.token >> address.service >> std::ws;
    if (std::getline(words, address.host) && scheme == address_scheme) return address;

    const std::string rank = "rank " + std::to_string(whose);
    if (scheme != address_scheme && scheme.starts_with(address_scheme.substr(0, address_scheme.rfind('-')))) {
        throw ipc::Failure(EPROTO,
                           rank + " has another version of Braid's collectives: give all ranks the same");
    }
    throw ipc::Failure(EINVAL, "the address of " + rank + " is not one from braid_group_address");
}

Meeting::Meeting(Place place, const braid_options* options)
    : place_(place),
      application_(options != nullptr && options->app != nullptr ? options->app : ""),
      run_dir_(options != nullptr && options->run_dir != nullptr ? options->run_dir : ""),
      listener_(0, stream_options()),
      address_{random_token(), listener_.service(), query(stream_options())->name} {}

Options Meeting::stream_options() const {
    Options options;
    options.app = application_.c_str();
    options.run_dir = run_dir_.c_str();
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
    Mesh mesh{.place = place_, .pipeline = pipeline_for(place_.ranks)};
    for (const Address& address : addresses) mesh.hosts.push_back(address.host);

    Links outgoing;
    for (int distance = 1; distance < place_.ranks; ++distance) {
        const Rank rank = (place_.rank + distance) % place_.ranks;
        outgoing.emplace(rank, connect(mesh, rank, addresses[rank], patience));
    }
    for (auto& [rank, accepted] : accept_all(mesh, outgoing, patience, check_abort)) {
        Link& connected = outgoing.at(rank);
        Link& from_lower_rank = place_.rank < rank ? connected : accepted;
        Link& from_higher_rank = place_.rank < rank ? accepted : connected;
        mesh.peers.emplace(rank, Peer{std::move(from_lower_rank), std::move(from_higher_rank)});
    }
    return mesh;
}

Link Meeting::connect(const Mesh& mesh, Rank rank, const Address& address, const Patience& patience) {
    for (const auto give_up = Clock::now() + discovery_time;; std::this_thread::sleep_for(look_every)) {
        try {
            Link link(Stream::connect(address.host, address.service, stream_options()));
            // The ring is empty, so this fails only if the stream has, which the wait for its rank then
            // shows.
            link.try_send(Topic::hello, bytes_of(Hello{address.token, place_.rank, place_.ranks}));
            return link;
        } catch (const Error& error) {
            const auto now = Clock::now();
            if (error.code() == EHOSTUNREACH && now < give_up && !patience.has_run_out(now)) continue;
            throw ipc::Failure(error.code(),
                               mesh.own_name() + " cannot reach " + mesh.name(rank) + ": " + error.what());
        }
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

Meeting::Links Meeting::accept_all(const Mesh& mesh, Links& outgoing, const Patience& patience,
                                   const std::function<void()>& check_abort) {
    Links known;
    std::list<Link> strangers;
    std::map<Rank, Clock::time_point> gone_since;
    for (;;) {
        while (std::optional<Stream> stream = listener_.try_accept())
            strangers.emplace_back(std::move(*stream));
        strangers.remove_if([&](Link& link) {
            const std::optional<Arrival> arrival = link.peek();
            if (!arrival) return link.drained();
            if (const std::optional<Rank> rank = identify(*arrival)) {
                link.release();
                known.try_emplace(*rank, std::move(link));
            }
            return true;
        });

        const auto now = Clock::now();
        std::vector<Rank> missing;
        std::vector<Link*> watched;
        for (auto& [rank, link] : outgoing) {
            if (known.contains(rank)) continue;
            missing.push_back(rank);
            watched.push_back(&link);
            if (link.peek() || !link.drained()) continue;
            if (now - gone_since.try_emplace(rank, now).first->second >= last_words_time) {
                throw ipc::Failure(ECONNRESET, mesh.name(rank) + " went away while the group was forming");
            }
        }
        if (missing.empty()) return known;
        check_abort();
        if (patience.has_run_out(now)) {
            throw ipc::Failure(ETIMEDOUT,
                               mesh.names(missing) + " did not join the group in " + patience.to_string());
        }
        for (Link& link : strangers) watched.push_back(&link);
        poll_links(watched, listener_.fd(), look_every.count());
    }
}

}  // namespace braid::collectives
