#include "cli/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <span>

namespace braid::cli {
namespace {

/// To three figures, in the first unit that leaves it under 1000. Each unit is 1000 of the one before.
std::string with_unit(double value, std::span<const char* const> units) {
    std::size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < units.size(); ++unit) value /= 1000;
    const bool whole = unit == 0 || value >= 99.95;
    const int fraction_digits = value >= 9.995 ? 1 : 2;
    return fmt::format("{:.{}f} {}", value, whole ? 0 : fraction_digits, units[unit]);
}

bool is_continuation(char byte) {
    return (static_cast<unsigned char>(byte) & 0xc0) == 0x80;
}

/// The bytes in the first character, or zero if it is a control character or not UTF-8.
std::size_t printable_length(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text.front());
    if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;

    const auto length = static_cast<std::size_t>(std::countl_one(lead));
    if (length < 2 || length > 4 || length > text.size()) return 0;
    char32_t code = lead & (0x7fU >> length);
    for (const char byte : text.substr(1, length - 1)) {
        if (!is_continuation(byte)) return 0;
        code = code << 6 | (static_cast<unsigned char>(byte) & 0x3fU);
    }
    // Below these lie overlong forms and, in two bytes, the second block of control characters.
    constexpr std::array<char32_t, 5> least_code{0, 0, 0xa0, 0x800, 0x1'0000};
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least_code[length] && code <= 0x10'ffff && !surrogate ? length : 0;
}

std::size_t width_of(std::string_view text) {
    return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, is_continuation));
}

}  // namespace

std::string format_rate(Rate rate) {
    return with_unit(rate.bits_per_second(), std::array{"bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"});
}

std::string format_bytes(Bytes bytes) {
    return with_unit(static_cast<double>(bytes), std::array{"B", "kB", "MB", "GB", "TB", "PB", "EB"});
}

std::string format_duration(Duration duration) {
    return with_unit(static_cast<double>(duration.count()), std::array{"ns", "us", "ms", "s"});
}

std::string printable(std::string_view text) {
    std::string result;
    while (!text.empty()) {
        const std::size_t length = printable_length(text);
        if (length > 0) {
            result += text.substr(0, length);
        } else {
            result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
        }
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    return result;
}

Table::Table(const std::vector<Column>& columns) : rows_(1) {
    for (const auto& column : columns) {
        alignments_.push_back(column.align);
        rows_.front().push_back(column.heading);
    }
}

void Table::add_row(const std::vector<std::string>& cells) {
    assert(cells.size() == alignments_.size());
    auto& row = rows_.emplace_back();
    for (const auto& cell : cells) row.push_back(printable(cell));
}

std::string Table::render() const {
    std::vector<std::size_t> widths(alignments_.size());
    for (const auto& row : rows_) {
        for (std::size_t column = 0; column < row.size(); ++column) {
            widths[column] = std::max(widths[column], width_of(row[column]));
        }
    }
    std::string text;
    for (const auto& row : rows_) {
        for (std::size_t column = 0; column < row.size(); ++column) {
            const std::string padding(widths[column] - width_of(row[column]), ' ');
            text += "  ";
            text += alignments_[column] == Align::right ? padding + row[column] : row[column] + padding;
        }
        text.erase(text.find_last_not_of(' ') + 1);
        text += '\n';
    }
    return text;
}

}  // namespace braid::cli
