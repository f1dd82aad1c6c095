#include "config/values.hpp"

#include "tests/catch.hpp"

namespace braid::config {
namespace {

std::string refusal_of_rate(std::string_view text) {
    try {
        parse_rate(text);
    } catch (const BadValue& error) {
        return error.what();
    }
    return "accepted";
}

TEST_CASE("times have their usual spellings") {
    CHECK(parse_duration("30") == 30s);
    CHECK(parse_duration("30s") == 30s);
    CHECK(parse_duration("500ms") == 500ms);
    CHECK(parse_duration("0.3 S") == 300ms);
    CHECK(parse_duration("2m") == 2min);
    for (const char* text : {"", "s", "-1s", "1,5s", "1.2.3", "1m30s", "inf", "99999999999999999999h"}) {
        INFO(text);
        CHECK_FALSE(parse_duration(text));
    }
}

TEST_CASE("rates are bits per second, however they are spelled") {
    for (const char* text : {"2.5G", "2.5g", "2500M", "2500mbit", "2.5Gbps", "2.5 GBPS", " 2.5 Gbit/s ",
                             "2.5Gb/s", "2500000k", "2500000000", "2.5e9", "0.0025T"}) {
        INFO(text);
        CHECK(parse_rate(text) == Rate::gigabits(2.5));
    }
    CHECK(parse_limit("1k") == Rate::from_bits_per_second(1000));
    CHECK_FALSE(parse_limit("None"));
}

TEST_CASE("a rate that may mean bytes is refused, with both readings") {
    CHECK(refusal_of_rate("100MB/s").ends_with("write 800Mbit if you meant bytes, else 100Mbit"));
    for (const char* text : {"100MB", "100 MBps", "100mb/s", "100Mbyte/s", "100MiB/s", "100000B"}) {
        INFO(text);
        CHECK(refusal_of_rate(text).find("may mean bytes") != std::string::npos);
    }
}

TEST_CASE("what is no rate, or is out of bounds, is refused") {
    for (const char* text :
         {"", "G", "fast", "0", "500", "-1G", "2,5G", "1GG", "50%", "inf", "nan", "1e300G"}) {
        INFO(text);
        CHECK(refusal_of_rate(text).find("is not a rate") != std::string::npos);
    }
}

TEST_CASE("a weight is a number within the scheduler's bounds") {
    CHECK(parse_weight("4") == 4);
    CHECK(parse_weight("0.01") == 0.01);
    CHECK(parse_weight("10000") == 10'000);
    for (const char* text : {"", "0", "0.001", "10001", "-1", "0,5", "2x", "nan"}) {
        INFO(text);
        CHECK_THROWS_AS(parse_weight(text), BadValue);
    }
}

}  // namespace
}  // namespace braid::config
