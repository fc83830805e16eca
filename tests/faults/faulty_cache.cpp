#include "tests/faults/faulty_cache.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace attnlab::conformance {
namespace {

class RingCache final : public CacheUnderTest {
 public:
  RingCache(Fault fault, const Script& script)
      : fault_(fault),
        layer_(script.layer),
        capacity_(script.room().requests),
        window_(layer_.spec.window.value_or(script.room().length + 1)),
        slots_(window_ + (fault == Fault::ring_too_small ? 0 : script.run.chunk)) {}

  Output step(std::span<const Work> batch, const TokenSource& tokens) override {
    const auto is_new = [&](const Work& work) { return !requests_.contains(work.request); };
    if (fault_ != Fault::drops_running) require_room(std::ranges::count_if(batch, is_new));
    Expected results;
    for (const Work& work : batch) {
      if (is_new(work) && std::ssize(requests_) == capacity_) requests_.erase(requests_.begin());
      if (is_new(work))
        requests_[work.request].ring = fault_ == Fault::shared_cache ? shared_ : new_ring();
      results.append(run(work, tokens, batch.size() > 1));
    }
    const int64_t rows = std::ssize(results.lse) / layer_.q_heads;
    return {{layer_.dtype, {rows, layer_.q_heads, layer_.v_dim}, results.out}};
  }

  void release(RequestId request) override { requests_.erase(request); }

  void fork(RequestId source, RequestId copy) override {
    if (!requests_.contains(source)) throw CacheFull("request {} is gone", source);
    Request twin = requests_.at(source);
    if (fault_ == Fault::evicts_before_pin && std::ssize(requests_) == capacity_) {
      *twin.ring = *new_ring();  // the pool is full, and nothing has pinned the source's slots yet
    } else {
      require_room(1);
    }
    if (fault_ != Fault::no_copy_on_write) twin.ring = std::make_shared<Ring>(*twin.ring);
    requests_[copy] = twin;
  }

  void rollback(RequestId id, int64_t tokens) override {
    if (!requests_.contains(id)) throw CacheFull("request {} is gone", id);
    Request& request = requests_.at(id);
    if (fault_ == Fault::rollback_after_wrap && request.length > slots_) return;
    if (request.length - tokens - window_ < request.longest - slots_)
      throw CacheFull("those keys are overwritten");
    request.length -= tokens;
  }

 private:
  struct Ring {
    Tensor k, v;
  };

  struct Request {
    std::shared_ptr<Ring> ring;
    int64_t length = 0;
    int64_t longest = 0;
  };

  std::shared_ptr<Ring> new_ring() const {
    return std::make_shared<Ring>(Ring{{layer_.dtype, {slots_, layer_.kv_heads, layer_.head_dim}},
                                       {layer_.dtype, {slots_, layer_.kv_heads, layer_.v_dim}}});
  }

  void require_room(int64_t more) const {
    if (more > 0 && std::ssize(requests_) + more > capacity_)
      throw CacheFull("all {} rings are in use", capacity_);
  }

  Expected run(const Work& work, const TokenSource& tokens, bool batched) {
    Request& request = requests_.at(work.request);
    Ring& ring = *request.ring;
    const int64_t end = work.q_offset + work.q_len;
    for (int64_t position = end - work.append; position < end; ++position, ++request.length) {
      std::copy_n(tokens.key(work.request, position), ring.k.row_bytes(),
                  ring.k.row(request.length % slots_));
      std::copy_n(tokens.value(work.request, position), ring.v.row_bytes(),
                  ring.v.row(request.length % slots_));
    }
    request.longest = std::max(request.longest, request.length);

    int64_t filled = slots_;
    if (fault_ == Fault::ring_exactly_full && request.length == slots_) filled = slots_ - 1;
    if (fault_ == Fault::cursor_as_length && batched) filled = request.length % slots_;
    const auto reader = [&](const Tensor& side) {
      return [&side, this](int64_t key, int64_t head, std::span<double> vector) {
        widen(layer_.dtype, side.row(key % slots_) + head * side.row_bytes() / layer_.kv_heads,
              vector);
      };
    };
    const SequenceData given = sequence_data(layer_, tokens, work.request, end);
    const SequenceData data{
        request.length,
        [&](int64_t position, int64_t head, std::span<double> vector) {
          given.query(position + end - request.length, head, vector);
        },
        reader(ring.k), reader(ring.v),
        [&](int64_t, int64_t, int64_t key) { return key % slots_ < filled ? 0 : -INFINITY; }};
    std::vector<int64_t> positions(work.q_len);
    std::iota(positions.begin(), positions.end(), request.length - work.q_len);
    return expect(layer_, data, positions, Tolerance::none);
  }

  Fault fault_;
  Layer layer_;
  int64_t capacity_, window_, slots_;
  std::shared_ptr<Ring> shared_ = new_ring();
  std::map<RequestId, Request> requests_;
};

class CacheSubject final : public Subject {
 public:
  CacheSubject(Fault fault, const char* name) : fault_(fault), name_(name) {}

  Abilities abilities() const override {
    return {.name = name_,
            .dtypes = {DType::bf16, DType::f32},
            .attends = false,
            .batches = true,
            .runs_cache_scripts = true,
            .forks = true,
            .rolls_back = true,
            .capacity = 3};
  }

  Judgement play(const Script& script) override {
    return play_script(script, *make_ring_cache(fault_, script));
  }

 private:
  Fault fault_;
  const char* name_;
};

}  // namespace

std::unique_ptr<CacheUnderTest> make_ring_cache(Fault fault, const Script& script) {
  return std::make_unique<RingCache>(fault, script);
}

std::unique_ptr<Subject> make_cache_subject(Fault fault, const char* name) {
  return std::make_unique<CacheSubject>(fault, name);
}

}  // namespace attnlab::conformance
