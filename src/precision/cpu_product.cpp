#include "base/arithmetic.h"
#include "cpu/dense_product.h"
#include "cpu/exact_product.h"
#include "cpu/int8_product.h"
#include "cpu/packing.h"
#include "precision/product.h"

namespace weft::precision {
namespace {

cpu::Element element_of(const Coding& coding) {
  return coding.type ? cpu::element_of(*coding.type) : cpu::Element::int8;
}

class CpuProduct final : public Product {
 public:
  CpuProduct(const Quantized& x, const Quantized& w, KernelTier tier, cpu::Workspace& workspace)
      : x_(x),
        w_(w),
        workspace_(workspace),
        matrix_{&format_of(w.coding.type.value_or(TensorType::bf16)), w.bytes.data(), w.rows,
                w.coding.type ? w.width() : w.width() / 2} {
    workspace.scratch = {};  // so that its size is what this product needs
    output_.reserve<float>(x.rows * w.rows);
    // The portable kernel works in f32, which cannot hold int8's sums.
    if (tier == KernelTier::portable && w.coding.type) return;
    auto* packed = packed_.reserve<std::byte>(cpu::packed_bytes(*matrix_.format, matrix_.outputs, matrix_.inputs));
    cpu::pack(matrix_, packed, workspace_.pool);
    matrix_.data = packed;
    matrix_.packed = true;
  }

  void run(uint32_t times) override {
    for (uint32_t i = 0; i < times; ++i) multiply();
  }

  std::vector<int32_t> integer_sums() override {
    std::vector<int32_t> sums(divide_up(x_.width(), cpu::kInt8Span) * x_.rows * w_.rows);
    multiply_dense(sums.data());
    return sums;
  }

  std::vector<float> output() override { return {output_.data<float>(), output_.data<float>() + x_.rows * w_.rows}; }

  Footprint footprint() const override {
    const uint64_t scale_bytes = (x_.scales.size() + w_.scales.size()) * sizeof(float);
    return {x_.bytes.size() + (matrix_.packed ? packed_.bytes() : w_.bytes.size()) + scale_bytes, output_.bytes(),
            workspace_.scratch.bytes() + decoded_.bytes()};
  }

  std::string arithmetic() const override {
    if (matrix_.packed && x_.coding.grouped) return "integer dots";
    return std::string(cpu::dense_instructions(matrix_.packed ? element_of(x_.coding) : cpu::Element::f32));
  }

 private:
  void multiply() {
    if (!matrix_.packed) return multiply_decoded();
    if (!x_.coding.grouped) return multiply_dense(nullptr);
    cpu::multiply_groups({matrix_, output_.data<float>()}, {x_.codes(0), x_.scales.data(), x_.rows, x_.width()},
                         workspace_);
  }

  void multiply_dense(int32_t* sums) {
    cpu::multiply_dense({{element_of(x_.coding), x_.bytes.data(), x_.rows, x_.scales.data()},
                         {element_of(w_.coding), matrix_.data, w_.rows, w_.scales.data()},
                         x_.width(),
                         output_.data<float>(),
                         sums},
                        workspace_);
  }

  void multiply_decoded() {
    const cpu::Activations input{decoded_.reserve<float>(x_.rows * x_.width()), x_.rows, x_.width()};
    for (size_t row = 0; row < x_.rows; ++row) x_.decode(row, input.row(row));
    cpu::multiply_exact(matrix_, input, output_.data<float>(), workspace_);
  }

  const Quantized& x_;
  const Quantized& w_;
  cpu::Workspace& workspace_;
  cpu::Matrix matrix_;
  cpu::Buffer packed_, decoded_, output_;
};

}  // namespace

std::unique_ptr<Product> cpu_product(const Quantized& x, const Quantized& w, KernelTier tier,
                                     cpu::Workspace& workspace) {
  return std::make_unique<CpuProduct>(x, w, tier, workspace);
}

}  // namespace weft::precision
