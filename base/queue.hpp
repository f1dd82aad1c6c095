#pragma once

#include <algorithm>
#include <cassert>
#include <cstddef>
#include <vector>

namespace braid {

/// First in, first out. Unlike std::deque, it stops allocating once it has reached its working size.
template <class Item>
class Queue {
public:
    [[nodiscard]] bool empty() const { return size_ == 0; }
    [[nodiscard]] std::size_t size() const { return size_; }

    Item& operator[](std::size_t index) { return slots_[slot_of(index)]; }
    const Item& operator[](std::size_t index) const { return slots_[slot_of(index)]; }

    void push(const Item& item) {
        if (size_ == slots_.size()) {
            std::rotate(slots_.begin(), slots_.begin() + static_cast<std::ptrdiff_t>(head_), slots_.end());
            head_ = 0;
            slots_.resize(std::max<std::size_t>(4, 2 * size_));
        }
        (*this)[size_++] = item;
    }

    Item pop() {
        Item item = (*this)[0];
        head_ = (head_ + 1) & (slots_.size() - 1);
        --size_;
        return item;
    }

    void erase(const Item& unwanted) {
        for (std::size_t left = size_; left > 0; --left) {
            if (const Item item = pop(); item != unwanted) push(item);
        }
    }

private:
    [[nodiscard]] std::size_t slot_of(std::size_t index) const {
        assert(index < size_);
        return (head_ + index) & (slots_.size() - 1);
    }

    std::vector<Item> slots_;
    std::size_t head_ = 0;
    std::size_t size_ = 0;
};

}  // namespace braid
