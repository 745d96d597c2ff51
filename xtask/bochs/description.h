// What kind of CPU one of the machine's is: the words in PMU_CPU_0, PMU_CPU_1 and so on.
// xtask/src/vm/x86_machines.rs has them, and says what each means.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <map>
#include <sstream>
#include <string>

using u32 = std::uint32_t;
using u64 = std::uint64_t;

constexpr u64 bit(unsigned index) { return u64{1} << index; }
constexpr u64 low_bits(unsigned count) { return bit(count) - 1; }

class Description {
 public:
  explicit Description(unsigned cpu) {
    std::istringstream words(std::getenv(("PMU_CPU_" + std::to_string(cpu)).c_str()));
    for (std::string word; words >> word;) {
      auto equals = word.find('=');
      auto key = word.substr(0, equals);
      u64 value = equals == word.npos ? 1 : std::stoull(word.substr(equals + 1), nullptr, 0);
      if (key.rfind("0x", 0) == 0) {
        rates[std::stoull(key, nullptr, 0)] = value;
      } else {
        values[key] = value;
      }
    }
  }

  // A bare word is 1, and an absent one 0.
  u64 operator[](const std::string &key) const {
    auto found = values.find(key);
    return found == values.end() ? 0 : found->second;
  }

  // How often the event with this code and this value in its extra register happens for each
  // instruction. It is a whole number, so that counts are exact however the work is cut up.
  u64 rate(u64 code, u64 extra) const {
    if (auto found = rates.find(code); found != rates.end() && extra == 0) return found->second;
    // Faster than this, a 40-bit counter would outrun any real one.
    return 130 + scramble(scramble(code) + extra) % 499;
  }

 private:
  static u64 scramble(u64 value) {
    value = (value ^ value >> 31) * 0x9e3779b97f4a7c15;
    value = (value ^ value >> 29) * 0xd6e8feb86659fd93;
    return value ^ value >> 32;
  }

  std::map<std::string, u64> values;
  std::map<u64, u64> rates;
};
