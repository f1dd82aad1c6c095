#pragma once

#include <memory>
#include <mutex>

namespace braid::ports {

/// What a port's lanes have in common, though they attach each in its own time. The first to come makes it,
/// and the last to go ends it. Both happen under one lock, so none is made while the last is still ending.
template <class Thing>
class LaneShared {
public:
    /// One lane's hold. The LaneShared must outlast it.
    class Share {
    public:
        /// Takes the present thing if it `suits`, or else the shared pointer that `make` returns.
        Share(LaneShared& source, const auto& suits, const auto& make) : source_(source) {
            const std::lock_guard lock{source_.mutex_};
            std::shared_ptr<const Thing> thing = source_.present_.lock();
            if (!thing || !suits(*thing)) source_.present_ = thing = make();
            thing_ = std::move(thing);
        }

        Share(const Share&) = delete;
        Share& operator=(const Share&) = delete;

        ~Share() {
            const std::lock_guard lock{source_.mutex_};
            thing_.reset();
        }

        [[nodiscard]] const Thing& get() const { return *thing_; }

    private:
        LaneShared& source_;
        std::shared_ptr<const Thing> thing_;
    };

private:
    std::mutex mutex_;
    std::weak_ptr<const Thing> present_;
};

}  // namespace braid::ports
