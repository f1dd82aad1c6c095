#include "cli/cp/protocol/manifest.hpp"

#include <xxhash.h>

#include <climits>

namespace braid::cp {
namespace {

constexpr std::string_view partial_prefix = ".braid-partial-";
constexpr std::size_t partial_digits = 32;

bool is_single_name(std::string_view name) {
    return !name.empty() && name.size() <= NAME_MAX && name != "." && name != ".." &&
           name.find('/') == std::string_view::npos && name.find('\0') == std::string_view::npos;
}

bool is_link_target(std::string_view target) {
    return !target.empty() && target.size() < PATH_MAX && target.find('\0') == std::string_view::npos;
}

void encode_entry(Encoder& body, const Entry& entry) {
    body.number(static_cast<std::uint64_t>(entry.kind))
        .number(entry.depth)
        .text(entry.name)
        .number(entry.mode);
    body.number(static_cast<std::uint64_t>(entry.modified.tv_sec)).number(entry.modified.tv_nsec);
    if (entry.kind == Kind::file) body.number(entry.size);
    if (entry.kind == Kind::link) body.text(entry.target);
}

Entry decode_entry(Decoder& body) {
    Entry entry;
    entry.kind = static_cast<Kind>(body.number(static_cast<std::uint64_t>(Kind::link)));
    entry.depth = static_cast<std::uint32_t>(body.number(max_depth));
    entry.name = body.text();
    entry.mode = static_cast<std::uint32_t>(body.number(07777));
    entry.modified.tv_sec = static_cast<std::time_t>(body.number());
    entry.modified.tv_nsec = static_cast<long>(body.number(999'999'999));
    if (entry.kind == Kind::file) entry.size = body.number(INT64_MAX);
    if (entry.kind == Kind::link) entry.target = body.text();
    return entry;
}

}  // namespace

void Manifest::add(Entry entry) {
    const auto refuse = [&](const char* why) {
        throw ProtocolError(
            '"' + entry.name.substr(0, std::min<std::size_t>(entry.name.find('\0'), NAME_MAX)) + "\" " + why);
    };
    if (!is_single_name(entry.name) || is_partial_name(entry.name)) refuse("cannot be a name");
    if (entry.depth > open_folders_.size()) refuse("lies in no folder");
    if (entry.kind == Kind::link && !is_link_target(entry.target))
        refuse("has a target that no link can have");
    if (size() == no_entry) refuse("is one entry too many");

    open_folders_.resize(entry.depth);
    entry.parent = open_folders_.empty() ? no_entry : open_folders_.back();
    if (entry.kind == Kind::folder) open_folders_.push_back(size());
    entries_.push_back(std::move(entry));
}

void Manifest::add_encoded(std::string_view body) {
    for (Decoder decoder(body); !decoder.at_end();) add(decode_entry(decoder));
}

std::string Manifest::to_frames() const {
    return framed_list(Topic::entries, entries_, encode_entry);
}

std::string Manifest::path_of(EntryId id, std::string_view top) const {
    const Entry& entry = entries_[id];
    std::string path = entry.parent == no_entry ? std::string(top) : path_of(entry.parent, top);
    if (!path.empty() && path.back() != '/') path += '/';
    return path += entry.name;
}

std::string partial_name(std::string_view name) {
    const XXH128_hash_t hash = XXH3_128bits(name.data(), name.size());
    std::string partial(partial_prefix);
    for (const std::uint64_t half : {hash.high64, hash.low64}) {
        for (int shift = 60; shift >= 0; shift -= 4) partial += "0123456789abcdef"[half >> shift & 0xF];
    }
    return partial;
}

bool is_partial_name(std::string_view name) {
    return name.size() == partial_prefix.size() + partial_digits && name.starts_with(partial_prefix);
}

}  // namespace braid::cp
