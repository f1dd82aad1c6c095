#include "daemon/wire/path_cipher.hpp"
#include "tests/catch.hpp"
#include "tests/unit/core/wire_examples.hpp"

using namespace braid;
using namespace braid::wire;
using namespace braid::wire::examples;

TEST_CASE("a seat keeps its lane, its congestion and 56 bits of its number") {
    const Seat seat{.lane = GENERATE(LaneIndex{0}, LaneIndex{max_lanes - 1}),
                    .congested = GENERATE(false, true),
                    .number = {GENERATE(0ULL, (1ULL << 56) - 1)}};
    CHECK(Seat::decode(seat.encoded()) == seat);
}

TEST_CASE("an audience is read as it was written, and has nobody in an empty seat or beyond its last") {
    auto datagram = packet_of(multicast_frames());
    Frames read;
    REQUIRE(parse_frames(body_of(datagram), read));
    CHECK(packet_of(read) == datagram);

    const AudienceFrame audience = read.audience.value_or(AudienceFrame{});
    CHECK(size_of({.audience = audience}) == audience_bytes(3));
    CHECK(audience.fan == example_fan);
    CHECK(audience.seat(0) == first_seat);
    CHECK(audience.seat(2) == third_seat);
    for (const std::size_t nobody : {1, 3, 255}) CHECK_FALSE(audience.seat(nobody));

    read.clear();
    CHECK(size_of(read) == 0);
}

TEST_CASE("an audience that ends within its fan's id or within a seat is malformed") {
    auto datagram = packet_of(Frames{.audience = multicast_frames().audience});
    const auto body = body_of(datagram);
    for (std::size_t size = 0; frame_header_bytes + size <= body.size(); ++size) {
        body[2] = static_cast<std::byte>(size);
        Frames frames;
        REQUIRE(parse_frames(body.first(frame_header_bytes + size), frames) == (size > 0 && size % 8 == 0));
    }
}

TEST_CASE("each lane of a fan has its own group, which never leaves 239.192.0.0/16") {
    CHECK(group_of(example_fan, 0) == Ipv4Address{0xefc0'3344});
    CHECK(group_of(example_fan, 2) == Ipv4Address{0xefc0'3346});
    CHECK(group_of(FanId{~0ULL}, 0) == Ipv4Address{0xefc0'ffff});
    CHECK(group_of(FanId{~0ULL}, 2) == Ipv4Address{0xefc0'0001});
}

TEST_CASE("sealed multicast opens only with its fan's key, and as from its own lane") {
    std::vector<std::byte> body(size_of(multicast_frames()));
    std::vector<std::byte> datagram(sealed_envelope_bytes + body.size());
    PathCipher(secret(6), 1, every_lane).seal(header, multicast_frames(), datagram);
    CHECK(PathCipher(secret(6), every_lane, 1).open(header.number, datagram, body));
    CHECK_FALSE(PathCipher(secret(7), every_lane, 1).open(header.number, datagram, body));
    CHECK_FALSE(PathCipher(secret(6), every_lane, 2).open(header.number, datagram, body));
}
