// Huffman-codes a file twice, as bytes and as words, then decodes it again and
// reports the commonest symbols and the sizes.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

class file {
public:
    file(const char* path, const char* mode) : handle_{std::fopen(path, mode)} {
        if (!handle_) throw std::runtime_error{std::string{"cannot open "} + path};
    }
    file(const file&) = delete;
    ~file() { std::fclose(handle_); }
    operator std::FILE*() const noexcept { return handle_; }

private:
    std::FILE* handle_;
};

struct bit_string {
    std::vector<std::uint8_t> bytes;
    std::size_t size = 0;

    void push(bool bit) {
        if (size % 8 == 0) bytes.push_back(0);
        bytes.back() |= bit << size++ % 8;
    }
    bool at(std::size_t i) const {
        if (i >= size) throw std::out_of_range{"ran out of bits"};
        return bytes[i / 8] >> i % 8 & 1;
    }
};

template <class Symbol>
class code {
public:
    explicit code(const std::vector<Symbol>& text) {
        if (text.empty()) throw std::invalid_argument{"nothing to code"};
        for (const auto& symbol : text) {
            auto [it, fresh] = leaf_of_.try_emplace(symbol, static_cast<int>(nodes_.size()));
            if (fresh) nodes_.push_back({0, -1, {-1, -1}, &it->first});
            ++nodes_[it->second].weight;
        }

        // Ties go by index, so the tree does not depend on how the library arranges a heap.
        auto heavier = [this](int a, int b) {
            return nodes_[a].weight != nodes_[b].weight ? nodes_[a].weight > nodes_[b].weight : a > b;
        };
        std::vector<int> heap;
        auto give = [&](int n) {
            heap.push_back(n);
            std::push_heap(heap.begin(), heap.end(), heavier);
        };
        auto take = [&] {
            std::pop_heap(heap.begin(), heap.end(), heavier);
            int n = heap.back();
            heap.pop_back();
            return n;
        };
        for (const auto& entry : leaf_of_) give(entry.second);
        while (heap.size() > 1) {
            int a = take(), b = take();
            nodes_.push_back({nodes_[a].weight + nodes_[b].weight, -1, {a, b}, nullptr});
            give(nodes_[a].parent = nodes_[b].parent = root());
        }
    }

    void encode(const Symbol& symbol, bit_string& out) const { write_path(leaf_of_.at(symbol), out); }

    const Symbol& decode(const bit_string& in, std::size_t& position) const {
        const node* n = &nodes_[root()];
        while (!n->symbol) n = &nodes_[n->child[in.at(position++)]];
        return *n->symbol;
    }

    template <class Visitor>
    void each_symbol(Visitor&& visit) const {
        for (const auto& [symbol, leaf] : leaf_of_) visit(symbol, nodes_[leaf].weight);
    }

private:
    struct node {
        std::size_t weight;
        int parent, child[2];
        const Symbol* symbol;
    };

    int root() const noexcept { return static_cast<int>(nodes_.size()) - 1; }

    void write_path(int n, bit_string& out) const {
        if (int parent = nodes_[n].parent; parent >= 0) {
            write_path(parent, out);
            out.push(nodes_[parent].child[1] == n);
        }
    }

    std::map<Symbol, int> leaf_of_;
    std::vector<node> nodes_;
};

static void show(unsigned char byte) { std::printf(byte > ' ' && byte < 127 ? "'%c'" : "%#x", byte); }
static void show(const std::string& word) { std::printf("\"%s\"", word.c_str()); }

template <class Symbol>
static void report(const char* unit, const std::vector<Symbol>& text, std::FILE* packed) {
    const code<Symbol> book{text};
    bit_string bits;
    for (const auto& symbol : text) book.encode(symbol, bits);
    std::fwrite(bits.bytes.data(), 1, bits.bytes.size(), packed);
    std::printf("%zu %s in %zu bits, %.3f each\n", text.size(), unit, bits.size, 1.0 * bits.size / text.size());

    book.each_symbol([&](const Symbol& symbol, std::size_t count) {
        if (count * 100 < text.size()) return;
        bit_string path;
        book.encode(symbol, path);
        std::printf("%7zu ", count);
        for (std::size_t i = 0; i < path.size; ++i) std::putchar('0' + path.at(i));
        std::putchar(' ');
        show(symbol);
        std::putchar('\n');
    });

    // The second round drops the last bit, which the decoder has to notice.
    for (int round = 0; round < 2; ++round, --bits.size) {
        std::size_t position = 0;
        try {
            bool same = std::all_of(text.begin(), text.end(),
                                    [&](const Symbol& s) { return book.decode(bits, position) == s; });
            std::printf("decoded %zu bits: %s\n", position, same ? "same" : "different");
        } catch (const std::out_of_range& e) {
            std::printf("at bit %zu: %s\n", position, e.what());
        }
    }
}

static std::vector<std::string> words_of(const std::vector<unsigned char>& bytes) {
    std::vector<std::string> words;
    bool inside = false;
    for (unsigned char byte : bytes) {
        const int lower = byte | 0x20;
        const bool letter = lower >= 'a' && lower <= 'z';
        if (letter && !inside) words.emplace_back();
        if (letter) words.back() += static_cast<char>(lower);
        inside = letter;
    }
    return words;
}

int main(int argc, char* argv[]) {
    if (argc < 2) return 1;
    file packed{argv[1], "wb"};
    for (int i = 2; i < argc; ++i) {
        try {
            file source{argv[i], "rb"};
            std::vector<unsigned char> bytes;
            for (int c; (c = std::getc(source)) != EOF;) bytes.push_back(static_cast<unsigned char>(c));
            report("bytes", bytes, packed);
            report("words", words_of(bytes), packed);
        } catch (const std::logic_error& e) {
            std::printf("skipped %s: %s\n", argv[i], e.what());
        } catch (const std::exception& e) {
            std::printf("failed: %s\n", e.what());
        }
    }
}
