// Numbers in text: finding them, and replacing some while every other byte stays.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace gmapkit::io {

inline bool is_line_end(char c) { return c == '\n' || c == '\r'; }
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
// Control characters count as space, so that a DOS end-of-file mark or NUL padding ends a word.
inline bool is_space(char c) { return static_cast<unsigned char>(c) <= ' '; }
inline bool ends_word(char c) { return is_space(c) || c == '#' || c == '\\'; }

inline const char* word_end(const char* at, const char* end) {
    while (at < end && !ends_word(*at)) ++at;
    return at;
}

inline const char* line_end(const char* at, const char* end) {
    while (at < end && !is_line_end(*at)) ++at;
    return at;
}

inline double read_any_number(const char*& at, const char* end) {
    const char* start = at + (*at == '+');
    double value = std::numeric_limits<double>::quiet_NaN();
#ifdef __cpp_lib_to_chars
    const char* stop = std::from_chars(start, end, value).ptr;
#else  // libc++ reads no floating point with from_chars
    const std::string word(start, word_end(start, end));
    char* rest;
    const double read = std::strtod(word.c_str(), &rest);
    const char* stop = start + (rest - word.c_str());
    if (stop > start) value = read;
#endif
    // Microsoft's C library prints what is not finite as 1.#INF or -1.#IND, which is no comment.
    const std::string_view mark(stop, std::min<std::ptrdiff_t>(end - stop, 4));
    const bool not_finite = stop > start && stop[-1] == '.' &&
                            (mark == "#IND" || mark == "#INF" || mark == "#QNA" || mark == "#SNA");
    at = word_end(stop + not_finite, end);
    return at == stop ? value : std::numeric_limits<double>::quiet_NaN();
}

// The word at `at` as a number, or NaN if it is none. Moves `at` past the word.
inline double read_number(const char*& at, const char* end) {
    // Up to 15 digits and a power of ten are both exact doubles, so their quotient rounds
    // correctly.
    static constexpr double powers[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                        1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    const bool negative = *at == '-';
    const char *first = at + negative, *stop = first;
    uint64_t digits = 0;
    while (stop < end && is_digit(*stop)) digits = 10 * digits + (*stop++ - '0');
    const auto whole = stop - first;
    std::ptrdiff_t decimals = 0;
    if (stop < end && *stop == '.') {
        const char* fraction = ++stop;
        while (stop < end && is_digit(*stop)) digits = 10 * digits + (*stop++ - '0');
        decimals = stop - fraction;
    }
    if (whole == 0 || whole + decimals > 15 || stop == end || !is_space(*stop))
        return read_any_number(at, end);
    at = stop;
    auto value = static_cast<double>(static_cast<int64_t>(digits));
    if (decimals) value /= powers[decimals];
    return negative ? -value : value;
}

struct Words {
    std::vector<double> values;        // NaN where the word is not a number
    std::vector<int64_t> offsets;      // each word's first byte
    std::vector<int64_t> line_starts;  // the first word of each line that has one
};

// Every word from byte `begin` on, but for comments from '#' to the end of a line.
inline Words scan_words(std::string_view text, size_t begin) {
    if (begin > text.size()) throw std::invalid_argument("begin is past the end of the text");
    Words words;
    const size_t expected = (text.size() - begin) / 4;
    words.values.reserve(expected);
    words.offsets.reserve(expected);
    const char *at = text.data() + begin, *end = text.data() + text.size();
    bool new_line = true;
    while (at < end) {
        if (*at == '#') {
            at = line_end(at, end);
        } else if (ends_word(*at)) {
            new_line |= is_line_end(*at++);
        } else {
            if (new_line) words.line_starts.push_back(static_cast<int64_t>(words.values.size()));
            new_line = false;
            words.offsets.push_back(at - text.data());
            words.values.push_back(read_number(at, end));
        }
    }
    return words;
}

// Writes `value` rounded to a multiple of 1 / `scale`, a power of ten, without trailing zeros.
inline void append_number(std::string& out, double value, int64_t scale) {
    char buffer[48];
    const double scaled = std::abs(value) * static_cast<double>(scale);
    if (!(scaled < 9e18)) {
        out.append(buffer, std::snprintf(buffer, sizeof buffer, "%.17g", value));
        return;
    }
    const auto rounded = static_cast<int64_t>(scaled + 0.5);
    char* at = buffer;
    if (value < 0 && rounded != 0) *at++ = '-';
    at = std::to_chars(at, buffer + 21, rounded / scale).ptr;
    if (const int64_t fraction = rounded % scale) {
        // Adding the scale pads the fraction with zeros, behind a 1 that becomes the point.
        char* point = at;
        at = std::to_chars(at, buffer + sizeof buffer, fraction + scale).ptr;
        *point = '.';
        while (at[-1] == '0') --at;
    }
    out.append(buffer, at);
}

// `text` with the word at each of the rising `offsets` replaced by values[i], to decimals[i]
// places.
inline std::string replace_words(std::string_view text, const int64_t* offsets,
                                 const double* values, const int32_t* decimals, size_t count) {
    std::string out;
    out.reserve(text.size() + 8 * count);
    const char *copied = text.data(), *end = text.data() + text.size();
    for (size_t i = 0; i < count; ++i) {
        if (offsets[i] < copied - text.data() || offsets[i] >= end - text.data())
            throw std::invalid_argument("offsets must rise and lie within the text");
        if (decimals[i] < 0 || decimals[i] > 18)
            throw std::invalid_argument("decimals must be 0..18");
        int64_t scale = 1;
        for (int32_t place = 0; place < decimals[i]; ++place) scale *= 10;
        const char* word = text.data() + offsets[i];
        out.append(copied, word);
        append_number(out, values[i], scale);
        copied = word_end(word, end);
    }
    return out.append(copied, end);
}

}  // namespace gmapkit::io
