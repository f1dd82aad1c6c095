#include <fmt/core.h>

#include <csignal>
#include <list>
#include <set>

#include "cli/console.hpp"
#include "cli/cp/commands.hpp"
#include "cli/cp/remote.hpp"
#include "cli/cp/transfer.hpp"
#include "cli/text.hpp"
#include "libclient/aids/host_to_dial.hpp"

namespace braid::cp {
namespace {

using SteadyClock = std::chrono::steady_clock;

/// A file that arrives damaged is asked for again in the next one.
constexpr int max_transfers = 3;
constexpr std::chrono::milliseconds step_interval{100};
/// A hand-out drops a receiver that has ended at once. One whose daemon or host has gone would hold up the
/// others for a minute, so after this long they begin again without it.
constexpr Duration time_to_drop = 1s;

std::string joined_hosts(const std::vector<Remote*>& remotes) {
    std::string names;
    for (const Remote* remote : remotes) names += (names.empty() ? "" : ", ") + remote->host();
    return names;
}

/// In the order of the chain.
std::vector<Remote*> along_the_cabling(const std::vector<Remote*>& remotes, const braid_host& here) {
    std::vector<Cabling> hosts{cabling_of(here)};
    for (const Remote* remote : remotes) hosts.push_back(remote->station().cabling);
    std::vector<Remote*> chain;
    for (const std::size_t place : chain_along(hosts)) chain.push_back(remotes[place - 1]);
    return chain;
}

class Copy {
public:
    Copy(Source& source, const Target& target, const std::string& rsh) : source_(source) {
        // They log in while the source is scanned.
        for (const std::string& host : target.hosts) {
            remotes_.emplace_back(host, rsh, target.folder, source.manifest());
        }
        source.scan(complain_over_progress, [this](const std::string& problem) { note_problem(problem); });
        const auto frames = std::make_shared<const std::string>(source.manifest().to_frames());
        for (Remote& remote : remotes_) remote.send_manifest(frames);
    }

    void run() {
        for (int transfers = 0;;) {
            await_answers();
            const std::vector<Remote*> needy = remotes_where([](const Remote& remote) {
                return remote.state() == Remote::State::ready && !remote.needs().empty();
            });
            if (needy.empty() || transfers == max_transfers) break;
            if (transfer_to(needy)) ++transfers;
            for (Remote* remote : needy) remote->ask_for_survey();
        }
        for (Remote& remote : remotes_) remote.ask_to_finish();
        await_answers();
        conclude();
    }

private:
    template <class Test>
    std::vector<Remote*> remotes_where(Test test) {
        std::vector<Remote*> found;
        for (Remote& remote : remotes_) {
            if (test(remote)) found.push_back(&remote);
        }
        return found;
    }

    void note_problem(const std::string& problem) {
        if (source_problems_.insert(problem).second) complain_over_progress(problem);
    }

    /// Waits a little for the remote shells or for `other`, and returns how long.
    Duration step(int other = -1) {
        std::vector<pollfd> awaited{{.fd = other, .events = POLLIN}};
        for (const Remote& remote : remotes_) remote.add_awaited(awaited);
        const auto start = SteadyClock::now();
        ::poll(awaited.data(), awaited.size(), step_interval.count());
        // Bounded, so that a stop of our own is not taken for their silence.
        const Duration waited = std::min<Duration>(SteadyClock::now() - start, 2 * step_interval);
        for (Remote& remote : remotes_) remote.step(waited);
        return waited;
    }

    void await_answers() {
        while (std::ranges::any_of(remotes_, &Remote::is_awaited)) step();
    }

    /// False if it was cut short for a host that had failed.
    bool transfer_to(const std::vector<Remote*>& needy) {
        const auto here = query();
        const std::vector<Remote*> chain = along_the_cabling(needy, *here);
        std::vector<Need> needs;
        std::vector<Receiver> receivers;
        std::string tickets;
        for (const Remote* remote : chain) {
            const Station& station = remote->station();
            needs.insert(needs.end(), remote->needs().begin(), remote->needs().end());
            receivers.push_back(
                {aids::host_to_dial(*here, station.cabling.host, station.address), station.service});
            tickets += station.ticket;
        }

        const auto start = SteadyClock::now();
        Transfer transfer(source_, std::move(needs), std::move(receivers), std::move(tickets));
        const Transfer::Report report = follow(transfer, chain, start);
        if (report.progress.files > 0 || report.progress.bytes > 0) {
            const Duration took = SteadyClock::now() - start;
            const bool is_chain = report.chained && chain.size() > 1;
            cli::print(fmt::format(
                "Sent {} in {}, at {}, {} {}.\n", cli::format_bytes(report.progress.bytes),
                cli::format_duration(took), cli::format_rate(Rate::of(report.progress.bytes, took)),
                is_chain ? "down the chain" : "to", joined_hosts(is_chain ? chain : needy)));
        }
        return !report.cancelled;
    }

    Transfer::Report follow(Transfer& transfer, const std::vector<Remote*>& chain,
                            SteadyClock::time_point start) {
        ProgressLine line;
        for (Duration held_up{};;) {
            const Duration waited = step(transfer.fd());
            Transfer::Report report = transfer.take_report();
            for (const std::string& problem : report.problems) note_problem(problem);
            bool awaits_a_failed_host = false;
            for (std::size_t seat = 0; seat < chain.size(); ++seat) {
                if (!report.dropped[seat].empty()) {
                    chain[seat]->drop("Braid could not deliver to it: " + report.dropped[seat]);
                } else if (chain[seat]->state() == Remote::State::failed) {
                    awaits_a_failed_host = true;
                }
            }
            if (report.ended) return report;
            held_up = awaits_a_failed_host ? held_up + waited : Duration{};
            if (awaits_a_failed_host) transfer.poke();
            if (held_up >= time_to_drop) transfer.cancel();
            line.update(report.progress, SteadyClock::now() - start);
        }
    }

    void conclude() {
        for (const Remote& remote : remotes_) {
            if (remote.state() != Remote::State::done) continue;
            cli::print(
                fmt::format("{}: {} copied, {} already there{}\n", remote.host(),
                            cli::counted(remote.totals().copied, "file"), remote.totals().unchanged,
                            remote.problems() > 0 ? fmt::format(", {} failed", remote.problems()) : ""));
        }
        const std::vector<Remote*> failed = remotes_where([](const Remote& remote) {
            return remote.state() != Remote::State::done || remote.problems() > 0;
        });
        std::string verdict = failed.empty() ? "" : "the copy failed on " + joined_hosts(failed);
        if (!source_problems_.empty()) {
            verdict += fmt::format("{}{} of the source's files and folders could not be read",
                                   verdict.empty() ? "" : ", and ", source_problems_.size());
        }
        if (!verdict.empty()) throw std::runtime_error(verdict);
    }

    const Source& source_;
    std::list<Remote> remotes_;
    std::set<std::string> source_problems_;
};

}  // namespace

void send(const std::string& source, const Target& target, const std::string& rsh) {
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGCHLD, SIG_DFL);  // A caller that ignores it would hide the remote shells' exit codes.
    Source files(source);
    query();  // Without a daemon here, there is no point in logging in anywhere.
    Copy(files, target, rsh).run();
}

}  // namespace braid::cp
