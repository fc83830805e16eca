#include "check/suite/plain_cache.h"

#include <algorithm>
#include <numeric>

namespace attnlab {

std::vector<Expected> PlainCache::run(std::span<const Work> step, const TokenSource& tokens,
                                      Tolerance tolerance) {
  std::vector<Expected> results;
  for (const Work& work : step) {
    std::vector<Token>& cached = requests_[work.request];
    const SequenceData given =
        sequence_data(layer_, tokens, work.request, std::ssize(cached) + work.append);
    const auto all_heads = [&](const SequenceData::Reader& read, int64_t dim) {
      std::vector<double> vectors(layer_.kv_heads * dim);
      for (int64_t head = 0; head < layer_.kv_heads; ++head) {
        read(std::ssize(cached), head, std::span(vectors).subspan(head * dim, dim));
      }
      return vectors;
    };
    while (std::ssize(cached) < given.kv_len) {
      cached.push_back(
          {all_heads(given.key, layer_.head_dim), all_heads(given.value, layer_.v_dim)});
    }
    std::vector<int64_t> positions(work.q_len);
    std::iota(positions.begin(), positions.end(), work.q_offset);
    results.push_back(expect(layer_, data(work.request, tokens), positions, tolerance));
  }
  return results;
}

SequenceData PlainCache::data(RequestId request, const TokenSource& tokens) const {
  const std::vector<Token>& cached = requests_.at(request);
  const auto from_cache = [&](std::vector<double> Token::*side) {
    return [&cached, side](int64_t position, int64_t head, std::span<double> vector) {
      std::copy_n(&(cached[position].*side)[head * vector.size()], vector.size(), vector.begin());
    };
  };
  SequenceData stored = sequence_data(layer_, tokens, request, std::ssize(cached));
  stored.key = from_cache(&Token::key);
  stored.value = from_cache(&Token::value);
  return stored;
}

int64_t PlainCache::length(RequestId request) const {
  return requests_.contains(request) ? std::ssize(requests_.at(request)) : 0;
}

}  // namespace attnlab
