// Shares a loop among threads. They are not OpenMP's, which would spin while numpy works.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <system_error>
#include <thread>
#include <vector>

namespace gmapkit::mesh {

// Calls work(begin, end), which must not throw, on the same chunks for any number of threads.
template <class Work>
void in_chunks(int64_t count, int threads, Work work) {
    constexpr int64_t kChunk = 128, kPerThread = 512;
    std::atomic<int64_t> next{0};
    const auto drain = [&] {
        for (int64_t begin; (begin = next.fetch_add(kChunk)) < count;)
            work(begin, std::min(begin + kChunk, count));
    };
    std::vector<std::thread> helpers;
    try {
        for (int64_t k = 1; k < std::min<int64_t>(threads, count / kPerThread); ++k)
            helpers.emplace_back(drain);
    } catch (const std::system_error&) {  // the threads that did start do it all
    }
    drain();
    for (auto& helper : helpers) helper.join();
}

}  // namespace gmapkit::mesh
