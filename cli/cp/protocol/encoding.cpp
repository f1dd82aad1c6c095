#include "cli/cp/protocol/encoding.hpp"

namespace braid::cp {
namespace {

constexpr std::size_t frame_header_bytes = 5;
constexpr std::size_t max_bytes_before_banner = 64 * 1024;

}  // namespace

Encoder& Encoder::number(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
    return *this;
}

Encoder& Encoder::text(std::string_view value) {
    number(value.size());
    bytes_ += value;
    return *this;
}

std::uint64_t Decoder::number(std::uint64_t most) {
    std::uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
        if (rest_.empty()) throw ProtocolError("a message is cut short");
        const auto byte = static_cast<std::uint8_t>(rest_.front());
        rest_.remove_prefix(1);
        value |= std::uint64_t{byte & 0x7FU} << shift;
        if (value > most || (shift == 63 && byte > 1)) throw ProtocolError("a number is out of range");
        if (byte < 0x80) return value;
    }
}

std::string_view Decoder::text() {
    const std::uint64_t size = number();
    if (size > rest_.size()) throw ProtocolError("a message is cut short");
    const std::string_view value = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return value;
}

std::string framed(Topic topic, std::string_view body) {
    std::string frame(1, static_cast<char>(topic));
    for (int shift = 0; shift < 32; shift += 8) frame += static_cast<char>(body.size() >> shift);
    return frame += body;
}

void FrameReader::append(std::string_view bytes) {
    bytes_.erase(0, taken_);
    taken_ = 0;
    bytes_ += bytes;
}

std::optional<std::string> FrameReader::take_banner() {
    const std::size_t start = bytes_.find(banner_start, taken_);
    const std::size_t end = bytes_.find('\n', start);
    if (end == std::string::npos) {
        if (bytes_.size() <= max_bytes_before_banner) return std::nullopt;
        throw ProtocolError("what it prints is not from \"braid cp\"");
    }
    taken_ = end + 1;
    return bytes_.substr(start + banner_start.size(), end - start - banner_start.size());
}

std::optional<Frame> FrameReader::next() {
    const std::string_view rest = std::string_view(bytes_).substr(taken_);
    if (rest.size() < frame_header_bytes) return std::nullopt;
    std::size_t size = 0;
    for (std::size_t place = frame_header_bytes - 1; place > 0; --place) {
        size = size << 8 | static_cast<std::uint8_t>(rest[place]);
    }
    if (size > max_frame_bytes) throw ProtocolError("a message is too long");
    if (rest.size() < frame_header_bytes + size) return std::nullopt;
    taken_ += frame_header_bytes + size;
    return Frame{static_cast<Topic>(rest.front()), rest.substr(frame_header_bytes, size)};
}

}  // namespace braid::cp
