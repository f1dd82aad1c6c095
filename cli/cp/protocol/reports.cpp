#include "cli/cp/protocol/reports.hpp"

namespace braid::cp {

std::string needs_to_frames(std::span<const Need> needs) {
    return framed_list(Topic::needs, needs, [](Encoder& body, const Need& need) {
        body.number(need.file).number(need.held);
        if (need.held > 0) body.number(need.digest.low).number(need.digest.high);
    });
}

void add_encoded_needs(std::string_view body, const Manifest& manifest, std::vector<Need>& needs) {
    for (Decoder decoder(body); !decoder.at_end();) {
        const std::uint64_t file = decoder.number();
        if (!manifest.has_file(file) || (!needs.empty() && file <= needs.back().file)) {
            throw ProtocolError("it asks for a file that is not on offer");
        }
        Need need{.file = static_cast<EntryId>(file)};
        need.held = decoder.number(manifest[need.file].size);
        if (need.held > 0) need.digest = {decoder.number(), decoder.number()};
        needs.push_back(need);
    }
}

std::string Station::encoded() const {
    Encoder body;
    body.text(cabling.host).text(address).number(service).text(ticket);
    for (const Neighbour& neighbour : cabling.neighbours) {
        body.text(neighbour.host).number(neighbour.bits_per_second);
    }
    return body.bytes();
}

Station Station::decode(std::string_view body) {
    Decoder decoder(body);
    Station station;
    station.cabling.host = decoder.text();
    station.address = decoder.text();
    station.service = static_cast<std::uint16_t>(decoder.number(UINT16_MAX));
    station.ticket = decoder.text();
    if (station.ticket.size() != ticket_bytes) throw ProtocolError("its ticket has the wrong size");
    while (!decoder.at_end()) {
        station.cabling.neighbours.push_back({std::string(decoder.text()), decoder.number()});
    }
    return station;
}

std::string encoded_route(std::span<const Station> stations) {
    Encoder body;
    for (Station station : stations) {
        station.cabling.neighbours.clear();
        body.text(station.encoded());
    }
    return body.bytes();
}

std::vector<Station> decode_route(std::string_view body) {
    std::vector<Station> stations;
    for (Decoder decoder(body); !decoder.at_end();) stations.push_back(Station::decode(decoder.text()));
    return stations;
}

std::string Cut::encoded() const {
    return Encoder().number(seat).text(reason).bytes();
}

Cut Cut::decode(std::string_view body) {
    Decoder decoder(body);
    return {decoder.number(), std::string(decoder.text())};
}

std::string Totals::encoded() const {
    return Encoder().number(copied).number(unchanged).bytes();
}

Totals Totals::decode(std::string_view body) {
    Decoder decoder(body);
    return {decoder.number(), decoder.number()};
}

}  // namespace braid::cp
