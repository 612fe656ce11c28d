//! The macros that `tern-mpi` re-exports and documents.

use proc_macro::{TokenStream, TokenTree};
use quote::quote;
use syn::{Data, DeriveInput, Error, Expr, Ident, parse_macro_input, parse_quote};

#[proc_macro_derive(Equivalence)]
pub fn derive_equivalence(input: TokenStream) -> TokenStream {
    let DeriveInput { ident, mut generics, data, .. } = parse_macro_input!(input);
    let Data::Struct(structure) = data else {
        let reason = "only a struct can derive Equivalence, because any bytes that arrive must be a valid value";
        return Error::new(ident.span(), reason).into_compile_error().into();
    };
    let (members, types) = (structure.fields.members(), structure.fields.iter().map(|field| &field.ty));
    let make = quote! {
        || ::tern_mpi::__macros::structure::<Self>(&[
            #(::tern_mpi::__macros::field::<#types>(::core::mem::offset_of!(Self, #members))),*
        ])
    };
    // All instances of a generic function share its statics.
    let body = if generics.params.is_empty() {
        quote! {
            static DATATYPE: ::std::sync::OnceLock<::tern_mpi::__macros::Datatype> = ::std::sync::OnceLock::new();
            DATATYPE.get_or_init(#make)
        }
    } else {
        let bounds = &mut generics.make_where_clause().predicates;
        bounds.push(parse_quote!(Self: Copy + Send + Sync + 'static));
        for field in structure.fields.iter().map(|field| &field.ty) {
            bounds.push(parse_quote!(#field: ::tern_mpi::Flat));
        }
        quote!(::tern_mpi::__macros::remembered::<Self>(#make))
    };
    let (parameters, arguments, bounds) = generics.split_for_impl();
    quote! {
        unsafe impl #parameters ::tern_mpi::Equivalence for #ident #arguments #bounds {
            #[inline]
            fn datatype() -> &'static ::tern_mpi::__macros::Datatype { #body }
        }
    }
    .into()
}

#[proc_macro_attribute]
pub fn test(options: TokenStream, function: TokenStream) -> TokenStream {
    let mut counts = Vec::new();
    let parser = syn::meta::parser(|option| {
        if !option.path.is_ident("ranks") {
            return Err(option.error("the only option is ranks, as in ranks = 4 or ranks(1, 4)"));
        }
        if option.input.peek(syn::Token![=]) {
            counts.push(option.value()?.parse::<Expr>()?);
        } else {
            let list;
            syn::parenthesized!(list in option.input);
            counts.extend(list.parse_terminated(<Expr as syn::parse::Parse>::parse, syn::Token![,])?);
        }
        Ok(())
    });
    parse_macro_input!(options with parser);
    if counts.is_empty() {
        counts.push(parse_quote!(2));
    }
    // The attributes and the visibility go to the test, and the function goes inside it.
    let mut before: Vec<_> = function.into_iter().collect();
    let keyword = before.iter().position(|token| matches!(token, TokenTree::Ident(word) if word.to_string() == "fn"));
    let inner = before.split_off(keyword.unwrap_or(0));
    let name = TokenStream::from_iter(inner.get(1).filter(|_| keyword.is_some()).cloned());
    let name = parse_macro_input!(name as Ident);
    let call =
        quote!(::tern_mpi::testing::run(concat!(module_path!(), "::", stringify!(#name)), &[#(#counts),*], #name));
    let body = TokenStream::from_iter(inner.into_iter().chain(TokenStream::from(call)));
    let body = TokenTree::Group(proc_macro::Group::new(proc_macro::Delimiter::Brace, body));
    let [mark, head] = [quote!(#[::core::prelude::v1::test]), quote!(fn #name())].map(TokenStream::from);
    mark.into_iter().chain(before).chain(head).chain([body]).collect()
}
