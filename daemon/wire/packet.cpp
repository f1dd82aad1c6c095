#include "daemon/wire/packet.hpp"

#include <isa-l/crc.h>

#include "daemon/wire/fields.hpp"

namespace braid::wire {
namespace {

std::uint32_t crc32c(std::span<const std::byte> bytes) {
    // ISA-L only reads the buffer, and leaves CRC32C's two inversions to its caller.
    auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
    return ~crc32_iscsi(data, static_cast<int>(bytes.size()), ~0U);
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

void seal(const Header& header, std::span<std::byte> datagram) {
    Writer writer(datagram);
    writer.write(header.version, header.kind, header.source_lane, header.destination_lane, header.association,
                 header.number.value);
    writer.take(datagram.size() - envelope_bytes);
    writer.write(crc32c(datagram.first(datagram.size() - checksum_bytes)));
}

}  // namespace braid::wire
