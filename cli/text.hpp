// Numbers, names and tables, as a terminal shows them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/rate.hpp"

namespace braid::cli {

std::string format_rate(Rate rate);
std::string format_bytes(Bytes bytes);
std::string format_duration(Duration duration);

/// Escapes control characters and bytes that are not UTF-8, since other users and hosts choose names.
std::string printable(std::string_view text);

class Table {
public:
    enum class Align : std::uint8_t { left, right };
    struct Column {
        std::string heading;
        Align align = Align::left;
    };

    explicit Table(const std::vector<Column>& columns);

    /// Takes one cell for each column, and makes it printable.
    void add_row(const std::vector<std::string>& cells);

    /// Indented, with a newline after each row.
    [[nodiscard]] std::string render() const;

private:
    std::vector<Align> alignments_;
    std::vector<std::vector<std::string>> rows_;
};

}  // namespace braid::cli
