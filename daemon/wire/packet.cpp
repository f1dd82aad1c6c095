#include "daemon/wire/packet.hpp"

#include "daemon/wire/checksum.hpp"
#include "daemon/wire/fields.hpp"

namespace braid::wire {
namespace {

std::uint32_t crc32c(std::span<const std::byte> bytes) {
    return ~add_to_crc(crc_start, bytes);
}

}  // namespace

std::optional<Packet> verify(std::span<const std::byte> datagram) {
    if (datagram.size() < envelope_bytes) return std::nullopt;
    Reader reader(datagram);
    const Packet packet{
        .header = {.version = reader.read<std::uint8_t>(),
                   .kind = reader.read<PacketKind>(),
                   .source_lane = reader.read<LaneIndex>(),
                   .destination_lane = reader.read<LaneIndex>(),
                   .association = reader.read<AssociationId>(),
                   .number = {reader.read<std::uint64_t>()}},
        .body = reader.take(datagram.size() - envelope_bytes),
    };
    if (reader.read<std::uint32_t>() != crc32c(datagram.first(datagram.size() - checksum_bytes))) {
        return std::nullopt;
    }
    return packet;
}

void seal(const Header& header, std::span<std::byte> datagram, std::span<const std::byte> end_of_body) {
    Writer writer(datagram);
    writer.write(header.version, header.kind, header.source_lane, header.destination_lane, header.association,
                 header.number.value);
    const std::size_t in_place = writer.take(datagram.size() - envelope_bytes - end_of_body.size()).size();
    const std::uint32_t crc = add_to_crc(crc_start, datagram.first(header_bytes + in_place));
    writer.write(~copy_and_add_to_crc(crc, end_of_body, writer.take(end_of_body.size()).data()));
}

}  // namespace braid::wire
